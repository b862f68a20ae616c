package address_test

import (
	"net/netip"
	"testing"

	"github.com/weir/weir/server/internal/address"
)

func TestEveryShortFieldIsReadAsNetipReadsIt(t *testing.T) {
	var try func(field string)
	try = func(field string) {
		for _, text := range []string{field + ".2.3.4", "1.2." + field + ".4", "1.2.3." + field} {
			want, err := netip.ParseAddr(text)
			for _, port := range []string{"", ":8080"} {
				if got, ok := address.Parse(text + port); got != want || ok != (err == nil) {
					t.Errorf("%q: got %v and %v, want %v", text+port, got, ok, want)
				}
			}
		}
		const bytes = "012569./;\x00\xb1\xff"
		for i := 0; i < len(bytes) && len(field) < 4; i++ {
			try(field + bytes[i:i+1])
		}
	}
	try("")
}
