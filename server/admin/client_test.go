package admin_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/weir/weir/server/admin"
)

func TestOlderDaemonIsNamedAsSuch(t *testing.T) {
	old := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusBadRequest)
		_, _ = io.WriteString(w, `{"message":"unknown or repeated parameter \"salt\": this takes limit, n"}`)
	}))
	defer old.Close()
	client := admin.Client{Addr: old.Listener.Addr().String(), Salt: "salt"}
	if _, err := client.Bans(t.Context(), "", 10); err == nil || !strings.Contains(err.Error(), client.Addr+" is an older release") {
		t.Errorf("got the error %v", err)
	}
}
