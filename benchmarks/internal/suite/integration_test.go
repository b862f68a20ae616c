//go:build integration

package suite

import "testing"

func TestIntegrationSuitesWithServers(t *testing.T) {
	for _, s := range All() {
		if s.External {
			t.Run(s.Name, func(t *testing.T) { runTiny(t, s) })
		}
	}
}
