package watch

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestEveryWayOfChangingAFile(t *testing.T) {
	t.Chdir(t.TempDir())
	write := func(path, text string) error {
		return errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600))
	}
	if err := errors.Join(write("v1/rules", "a"), os.Symlink("v1", "data"), os.Symlink("data/rules", "rules")); err != nil {
		t.Fatal(err)
	}
	paths := []string{"rules"}
	w := New(time.Now().Add(time.Second), paths)
	for _, step := range []struct {
		name   string
		change func() error
	}{
		{"in place", func() error { return write("v1/rules", "bb") }},
		{"renamed over", func() error { return errors.Join(write("new", "cc"), os.Rename("new", "v1/rules")) }},
		{"inner symlink", func() error {
			return errors.Join(write("v2/rules", "dd"), os.Symlink("v2", "next"), os.Rename("next", "data"))
		}},
		{"deleted", func() error { return os.Remove("v2/rules") }},
		{"created", func() error { return write("v2/rules", "ee") }},
	} {
		for range 2 {
			if w.Changed(paths) {
				t.Fatalf("before %s: reported a change", step.name)
			}
		}
		if err := step.change(); err != nil {
			t.Fatal(err)
		}
		if w.Changed(paths) {
			t.Errorf("%s: reported before the file kept still", step.name)
		}
		if !w.Changed(paths) {
			t.Errorf("%s: missed", step.name)
		}
	}
}

func TestAChangeBeforeWatchingBeganIsSeen(t *testing.T) {
	paths := []string{filepath.Join(t.TempDir(), "rules")}
	if err := os.WriteFile(paths[0], nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if !New(time.Now().Add(-time.Hour), paths).Changed(paths) {
		t.Error("missed")
	}
}
