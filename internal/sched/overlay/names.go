package main

import (
	"regexp"
	"slices"
)

const schedPath = "github.com/weir/weir/internal/sched"

var atomicFunction = regexp.MustCompile(`^(Load|Store|Swap|CompareAndSwap|Add|Or)(Int|Uint)(32|64)$`)

// standIn returns the name in package sched that replaces a name of an imported
// package, or "" if the real one is deterministic and stays. Where sched has no
// such name the build fails, so nothing escapes the schedule unnoticed.
func standIn(importPath, name string) string {
	switch importPath {
	case "sync":
		return name
	case "sync/atomic":
		return atomicFunction.ReplaceAllString(name, "$1")
	case "time":
		if slices.Contains([]string{"Now", "Since", "Until", "After", "AfterFunc", "Timer", "NewTimer", "NewTicker", "Tick", "Sleep"}, name) {
			return name
		}
	case "math/rand", "math/rand/v2":
		if name == "Uint64" {
			return "Random"
		}
		return "Random" + name
	case "crypto/rand":
		if name == "Read" {
			return "Secret"
		}
		return "Secret" + name
	case "runtime":
		return map[string]string{"Gosched": "Step", "AddCleanup": "AddCleanup", "SetFinalizer": "SetFinalizer"}[name]
	}
	return ""
}
