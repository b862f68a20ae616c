//go:build integration

package sharedlimit

import (
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/redistest"
	"github.com/weir/weir/server/admin"
)

func TestIntegrationBanIsLiftedByItsHash(t *testing.T) {
	c := startCast(t, "redis://"+redistest.Start(t).Addr)
	first, second := admin.Client{Addr: c.daemons[0].Admin, Salt: "salt"}, admin.Client{Addr: c.daemons[1].Admin}
	named, err := first.Ban(t.Context(), "bucket", "key=sk-live-secret", time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	var heard []admin.KeyStatus
	c.daemons[1].Await("the ban", func() bool {
		heard, _ = second.Bans(t.Context(), "", 10)
		return len(heard) > 0
	})
	if len(heard) != 1 || heard[0].Key != named[0].Ban || !strings.HasPrefix(heard[0].Key, "ban=") || c.take(1, "bucket", "sk-live-secret") {
		t.Fatalf("one daemon banned %+v, and another lists %+v", named, heard)
	}
	if _, err := second.Reset(t.Context(), "", heard[0].Key); err == nil || !strings.Contains(err.Error(), "only unban") {
		t.Errorf("resetting a hash: %v", err)
	}
	if lifted, err := second.Unban(t.Context(), "", heard[0].Key); err != nil || len(lifted) != 1 {
		t.Fatalf("unban gave %+v and %v", lifted, err)
	}
	for i, d := range c.daemons {
		d.Await("the unban", func() bool { return c.take(i, "bucket", "sk-live-secret") })
	}
}
