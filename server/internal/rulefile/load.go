package rulefile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
)

// Load reads and checks a rules file. The error is an [ErrorList].
func (p Program) Load(file string) (*Config, error) {
	data, err := readWhole(file)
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
		file: name, lines: map[string]int{}, references: map[string]reference{},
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
	file.again = true
	if _, err := p.compile(c, file, r.mistakes); err != nil {
		return nil, err
	}
	file.again = false
	c.source.loaded.Store(file)
	return c, nil
}

// clientsFile is one reading of the file that Clients.File names.
type clientsFile struct {
	name string
	text string
	err  error
	// listed is what a compile made of it, which is kept if another will follow.
	listed *listed
	again  bool
}

func (c *Config) clientsFile() *clientsFile {
	if c.source.loaded != nil {
		if file := c.source.loaded.Swap(nil); file != nil && file.name == c.Clients.File {
			return file
		}
	}
	file := &clientsFile{name: c.Clients.File}
	if file.name != "" {
		file.text, file.err = readFile(file.name, maxClientsSize, decode)
	}
	return file
}

var errTooLarge = errors.New("the file is too large")

func tooLarge(maxSize int64) error {
	return fmt.Errorf("%w: the most is %d MiB", errTooLarge, maxSize>>20)
}

// readWhole reads a file that is to be parsed as YAML.
func readWhole(file string) ([]byte, error) {
	return readFile(file, maxRulesSize, readAll)
}

// readFile gives read a file and its size. Its errors do not repeat the file's name.
func readFile[T string | []byte](name string, maxSize int64, read func(io.Reader, int64) (T, error)) (contents T, err error) {
	defer func() {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
	}()
	info, err := os.Stat(name)
	switch {
	case err != nil:
		return contents, err
	case !info.Mode().IsRegular():
		return contents, errors.New("not a regular file")
	case info.Size() > maxSize:
		return contents, tooLarge(maxSize)
	}
	file, err := os.Open(name)
	if err != nil {
		return contents, err
	}
	defer file.Close()
	bounded := &io.LimitedReader{R: file, N: maxSize + 1} // it may be growing
	if contents, err = read(bufio.NewReaderSize(bounded, 64<<10), info.Size()); bounded.N == 0 {
		err = tooLarge(maxSize)
	}
	return contents, err
}
