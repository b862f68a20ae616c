package server

import (
	"fmt"
	"log/slog"
	"testing"
)

// BenchmarkState times a snapshot to disk, and a start from it.
func BenchmarkState(b *testing.B) {
	for _, keys := range []int{1_000_000, 10_000_000} {
		b.Run(fmt.Sprint(keys), func(b *testing.B) {
			cfg := configFor(b, "limits: {default: {rate: 10/h, algorithm: token-bucket}}")
			cfg.Listen, cfg.Admin, cfg.MaxKeys, cfg.Logger = "127.0.0.1:0", Off, 2*keys, slog.New(slog.DiscardHandler)
			s := must(New(cfg))
			lim := s.svc.Set.Limiter("default").Engine()
			for i := range keys {
				lim.Uint64(uint64(i)).Take(5)
			}
			b.Run("save", func(b *testing.B) {
				for b.Loop() {
					if err := s.snapshot(); err != nil {
						b.Fatal(err)
					}
				}
			})
			s.close()
			b.Run("restore", func(b *testing.B) {
				for b.Loop() {
					s := must(New(cfg))
					if got := s.svc.Set.Limiter("default").Engine().Stats().Keys; got != int64(keys) {
						b.Fatalf("%d keys: run save first", got)
					}
					s.close()
				}
			})
		})
	}
}
