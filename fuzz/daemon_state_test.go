package fuzz_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"hash/crc32"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir/server"
)

// FuzzDaemonStateFile requires that the daemon starts on any state file, keeps
// the bytes of one that it does not load, and can load what it saves next.
func FuzzDaemonStateFile(f *testing.F) {
	fixture, err := os.ReadFile("../server/testdata/format-1.state")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(fixture, false)
	f.Add(fixture[:len(fixture)-crc32.Size], true)
	f.Add(fixture[:len(fixture)/2], true)
	f.Add(fixture[1:], false)
	f.Add([]byte("WEIRSTAT\x02\x00\x00\x00"), true)
	f.Add([]byte("WEIRSTAT\x01\x00\x00\x00\x0a\x00\x00\x00bans/login\x01\x00\x00\x00x\x00\x00\x00\x00"), true)
	f.Fuzz(func(t *testing.T, data []byte, seal bool) {
		if seal { // with a right checksum, mutations reach the sections
			data = binary.LittleEndian.AppendUint32(bytes.Clone(data), crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)))
		}
		path := filepath.Join(t.TempDir(), "state")
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		// Without the lock that a daemon leaves, a damaged mark is refused as some other file's.
		if err := os.WriteFile(path+".lock", nil, 0o600); err != nil {
			t.Fatal(err)
		}
		switch log := startAndStopDaemon(t, path); {
		case strings.Contains(log, "left untouched"):
		case strings.Contains(log, "set aside"):
			path += ".damaged-1"
		default:
			if log = startAndStopDaemon(t, path); !strings.Contains(log, "msg=restored") {
				t.Fatalf("what it saved did not load:\n%s", log)
			}
			return
		}
		if kept, err := os.ReadFile(path); err != nil || !bytes.Equal(kept, data) {
			t.Fatalf("the file was not kept: %v", err)
		}
	})
}

func startAndStopDaemon(t *testing.T, stateFile string) (log string) {
	var out strings.Builder
	cfg := daemonConfig(t)
	cfg.StateFile, cfg.Admin, cfg.Logger = stateFile, server.Off, slog.New(slog.NewTextHandler(&out, nil))
	srv, err := server.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	stopped, cancel := context.WithCancel(t.Context())
	cancel()
	if err := srv.Run(stopped); err != nil {
		t.Fatal(err)
	}
	return out.String()
}
