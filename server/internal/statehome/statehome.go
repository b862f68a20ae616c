// Package statehome chooses the state file of a daemon that names none.
package statehome

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/weir/weir/server/internal/statefile"
)

// Place is where a daemon keeps its state.
type Place struct {
	// File is one for each rules file and listen address, so that daemons can share their rules.
	File string
	// note holds the name of the File that was last used with these rules.
	note string
}

// For returns a daemon's place. Symlinks stay unresolved, so that swapping one in
// a deployment keeps the state.
func For(rulesFile, listen string) (*Place, error) {
	abs, err := filepath.Abs(rulesFile)
	if err != nil {
		return nil, err
	}
	dir, err := folder()
	if err != nil {
		return nil, fmt.Errorf("there is no folder for the state file (%w): name a file with --state, or use --state off", err)
	}
	stem := strings.TrimSuffix(filepath.Base(abs), filepath.Ext(abs))
	name := func(of, ext string) string {
		sum := sha256.Sum256([]byte(of))
		return filepath.Join(dir, fmt.Sprintf("%s-%x%s", stem, sum[:6], ext))
	}
	return &Place{File: name(abs+"\x00"+listen, ".state"), note: name(abs, ".last")}, nil
}

// Inherit lets the state follow a change of address. If File does not exist, and
// the last one used with these rules is idle, that one is moved here and its old
// path returned.
func (p *Place) Inherit() (from string, err error) {
	dir := filepath.Dir(p.File)
	last, _ := os.ReadFile(p.note)
	if _, absent := os.Lstat(p.File); errors.Is(absent, fs.ErrNotExist) && filepath.Ext(string(last)) == ".state" {
		if from, err = p.take(filepath.Join(dir, filepath.Base(string(last)))); err != nil {
			return "", err
		}
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return from, err
	}
	return from, os.WriteFile(p.note, []byte(filepath.Base(p.File)), 0o600)
}

func (p *Place) take(path string) (from string, err error) {
	old, err := statefile.At(path)
	if err != nil {
		return "", err
	}
	defer old.Close()
	if err = old.Lock(0); err == nil {
		err = os.Rename(path, p.File)
	}
	if errors.Is(err, statefile.ErrInUse) || errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return path, err
}

func folder() (string, error) {
	if dirs := filepath.SplitList(os.Getenv("STATE_DIRECTORY")); len(dirs) > 0 {
		return dirs[0], nil
	}
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "weir"), nil
	}
	if runtime.GOOS == "windows" || runtime.GOOS == "darwin" {
		dir, err := os.UserConfigDir()
		return filepath.Join(dir, "weir"), err
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state", "weir"), err
}
