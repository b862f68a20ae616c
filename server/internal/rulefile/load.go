package rulefile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
)

// Load reads and checks a rules file. The error is an [ErrorList].
func (p Program) Load(file string) (*Config, error) {
	data, err := readFile(file, maxRulesSize)
	if err != nil {
		fix := "give the path of a readable rules file"
		if errors.Is(err, errTooLarge) {
			fix = smallerFix
		}
		return nil, ErrorList{{File: file, Cause: err.Error(), Fix: fix, Reads: []string{file}}}
	}
	return p.Parse(file, data)
}

// Parse is Load for a file's contents. Errors are reported under name, and a
// relative clients file is looked for in name's folder.
func (p Program) Parse(name string, data []byte) (*Config, error) {
	c := &Config{source: source{
		file: name, lines: map[string]int{}, keys: map[string]keyOrigin{}, references: map[string]reference{},
		loaded: new(atomic.Pointer[clientsFile]),
	}}
	r := reader{mistakes: new(mistakes), source: &c.source, homes: homes()}
	root := r.document(data)
	if err := r.errorFor(c); err != nil {
		return nil, err
	}
	readFields(&r, root, topFields, c)
	if c.Clients.File != "" && !filepath.IsAbs(c.Clients.File) {
		c.Clients.File = filepath.Join(filepath.Dir(name), c.Clients.File)
		if ref, ok := c.source.references["clients.file"]; ok {
			c.source.references["clients.file"] = reference{ref.written, c.Clients.File}
		}
	}
	if r.full() || r.env.spent {
		return nil, r.errorFor(c)
	}
	file := c.clientsFile()
	if _, err := p.compile(c, file, r.mistakes); err != nil {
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
		file.data, file.err = readFile(file.name, maxClientsSize)
	}
	return file
}

var errTooLarge = errors.New("the file is too large")

// readFile's errors do not repeat the file's name.
func readFile(file string, maxSize int64) (data []byte, err error) {
	info, err := os.Stat(file)
	switch {
	case err != nil:
	case !info.Mode().IsRegular():
		err = errors.New("not a regular file")
	case info.Size() > maxSize:
		err = fmt.Errorf("%w: the most is %d MiB", errTooLarge, maxSize>>20)
	default:
		data, err = os.ReadFile(file)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return data, err
}
