// Command overlay writes a build overlay under which the given packages run on
// package sched. From the module's root:
//
//	go run ./internal/sched/overlay OUT clock shard
//	go test -overlay OUT/overlay.json ...
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

func main() {
	err := errors.New("usage: overlay OUT PACKAGE_DIR [PACKAGE_DIR]")
	if len(os.Args) > 2 {
		err = writeOverlay(os.Args[1], os.Args[2:])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func writeOverlay(out string, dirs []string) error {
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for _, dir := range dirs {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			name := filepath.Join(dir, entry.Name())
			if filepath.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
				continue
			}
			// The extension keeps the copies from being taken for a package.
			overlay.Replace[name] = filepath.Join(out, name+".txt")
			if err := rewriteFile(name, overlay.Replace[name]); err != nil {
				return err
			}
		}
	}
	text, err := json.Marshal(overlay)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(out, "overlay.json"), text, 0o644)
}

func rewriteFile(from, to string) error {
	source, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	if source, err = rewrite(from, source); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	return os.WriteFile(to, source, 0o644)
}
