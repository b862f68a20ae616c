package rulefile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
)

// maxFileSize bounds a rules file and a clients file.
const maxFileSize = 256 << 20

// Load reads and checks a rules file. A mistake in it is an [*Error].
func Load(file string) (*Config, error) {
	data, err := readFile(file)
	if err != nil {
		return nil, &Error{File: file, Cause: err.Error(), Fix: "give the path of a readable rules file", Reads: []string{file}}
	}
	return Parse(file, data)
}

// Parse is [Load] for a file's contents. Errors are reported under name, and a
// relative clients file is looked for in name's folder.
func Parse(name string, data []byte) (*Config, error) {
	c := &Config{source: source{file: name, lines: map[string]int{}, keys: map[string]int{}, loaded: new(atomic.Pointer[clientsFile])}}
	r := reader{source: &c.source, homes: homes()}
	readFields(&r, r.document(data), topFields, c)
	if c.Clients.File != "" && !filepath.IsAbs(c.Clients.File) {
		c.Clients.File = filepath.Join(filepath.Dir(name), c.Clients.File)
	}
	if r.err != nil {
		r.err.Reads = c.Files()
		return nil, r.err
	}
	file := c.clientsFile()
	if _, err := compile(c, file); err != nil {
		return nil, err
	}
	c.source.loaded.Store(file)
	return c, nil
}

// clientsFile is one reading of the file that Clients.File names.
type clientsFile struct {
	name string
	data []byte
	err  error
}

func (c *Config) clientsFile() *clientsFile {
	if c.source.loaded != nil {
		if file := c.source.loaded.Swap(nil); file != nil && file.name == c.Clients.File {
			return file
		}
	}
	file := &clientsFile{name: c.Clients.File}
	if file.name != "" {
		file.data, file.err = readFile(file.name)
	}
	return file
}

// readFile's errors do not repeat the file's name.
func readFile(file string) (data []byte, err error) {
	info, err := os.Stat(file)
	switch {
	case err != nil:
	case !info.Mode().IsRegular():
		err = errors.New("not a regular file")
	case info.Size() > maxFileSize:
		err = fmt.Errorf("larger than %d MiB", maxFileSize>>20)
	default:
		data, err = os.ReadFile(file)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return data, err
}
