package statefile

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/weir/weir/server/internal/archive"
)

func source(name string, data []byte, err error) archive.Source {
	return archive.Source{Name: name, Save: func(w io.Writer) error {
		_, werr := w.Write(data)
		return errors.Join(werr, err)
	}}
}

func TestAFailedWriteKeepsTheLastFile(t *testing.T) {
	f, err := At(filepath.Join(t.TempDir(), "new", "state"))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	big := bytes.Repeat([]byte("0123456"), 1<<20/3)
	if err := f.Write([]archive.Source{source("big", big, nil)}); err != nil {
		t.Fatal(err)
	}
	if err := f.Write([]archive.Source{source("half", big, syscall.ENOSPC)}); !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
	sections, err := f.Read()
	if err != nil || len(sections) != 1 || sections[0].Name != "big" {
		t.Fatal(sections, err)
	}
	if got, _ := io.ReadAll(sections[0].Data); !bytes.Equal(got, big) {
		t.Error("the section changed")
	}
	if _, err := os.Stat(f.Path() + ".tmp"); err == nil {
		t.Error("the temporary file was left")
	}
}

func TestOneWriterAtATime(t *testing.T) {
	dir := t.TempDir()
	if _, err := At(dir); err == nil {
		t.Error("a folder passed for a state file")
	}
	first, _ := At(filepath.Join(dir, "state"))
	second, _ := At(filepath.Join(dir, "state"))
	defer second.Close()
	if err := first.Lock(0); err != nil {
		t.Fatal(err)
	}
	if err := second.Write(nil); !errors.Is(err, ErrInUse) {
		t.Errorf("while locked: %v", err)
	}
	first.Close()
	if err := second.Write(nil); err != nil {
		t.Errorf("after release: %v", err)
	}
}
