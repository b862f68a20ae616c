package ledger

import (
	"embed"
	"fmt"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet/internal/link"
)

//go:embed *.lua
var sources embed.FS

var scripts = map[engine.Algorithm]link.Script{
	engine.TokenBucket:    assemble(engine.TokenBucket, "marks", "bucket"),
	engine.LeakyBucket:    assemble(engine.LeakyBucket, "marks", "bucket"),
	engine.FixedWindow:    assemble(engine.FixedWindow, "window"),
	engine.SlidingLog:     assemble(engine.SlidingLog, "log"),
	engine.SlidingCounter: assemble(engine.SlidingCounter, "counter"),
	engine.Concurrent:     assemble(engine.Concurrent, "places"),
}

// assemble puts an algorithm's own files between those that all scripts have.
func assemble(a engine.Algorithm, files ...string) link.Script {
	source := fmt.Sprintf("local queues, places = %t, %t\n", a.Delays(), a == engine.Concurrent)
	for _, name := range append(append([]string{"call", "open"}, files...), "leased", "ticket", "ops") {
		text, err := sources.ReadFile(name + ".lua")
		if err != nil {
			panic(err)
		}
		source += string(text)
	}
	return link.NewScript(source)
}
