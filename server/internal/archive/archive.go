// Package archive is the format of the state file: named sections of bytes,
// versioned and checksummed.
//
// Format 1, with integers as little-endian uint32:
//
//	file    = "WEIRSTAT" version section* crc
//	section = chunk(name) chunk(data)* chunk()
//	chunk   = length bytes
//
// The CRC-32C covers all that precedes it. Chunks let a section be streamed
// before its length is known. Every later format keeps the first twelve bytes,
// and has a version below 256.
package archive

import (
	"bufio"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
)

// Magic begins every archive.
const Magic = "WEIRSTAT"

const (
	version    = 1
	maxVersion = 255
	headerSize = len(Magic) + 4
	maxChunk   = 1 << 20
)

// Reasons why a file cannot be decoded.
var (
	ErrDamaged = errors.New("the state file is damaged")
	ErrNewer   = errors.New("the state file was written by a newer version of weir")
	// ErrUnreadable wraps a failure to read, which says nothing of the contents.
	ErrUnreadable = errors.New("the state file cannot be read")
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Source is a section to write. Its name must not be empty.
type Source struct {
	Name string
	Save func(io.Writer) error
}

// Section is a section that was read.
type Section struct {
	Name string
	Data io.Reader
}

// Encode writes the sections to w in order.
func Encode(w io.Writer, sources []Source) error {
	sum := crc32.New(castagnoli)
	// A bufio.Writer keeps its first error, which Flush returns.
	out := bufio.NewWriterSize(io.MultiWriter(w, sum), 64<<10)
	_, _ = out.Write(le.AppendUint32([]byte(Magic), version))
	for _, src := range sources {
		_ = writeChunk(out, []byte(src.Name))
		if err := src.Save(chunker{out}); err != nil {
			return err
		}
		_ = writeChunk(out, nil)
	}
	if err := out.Flush(); err != nil {
		return err
	}
	return binary.Write(w, le, sum.Sum32())
}

func writeChunk(w *bufio.Writer, p []byte) error {
	_, _ = w.Write(le.AppendUint32(w.AvailableBuffer(), uint32(len(p))))
	_, err := w.Write(p)
	return err
}

type chunker struct{ w *bufio.Writer }

func (c chunker) Write(p []byte) (int, error) {
	for done := 0; done < len(p); done += maxChunk {
		if err := writeChunk(c.w, p[done:min(done+maxChunk, len(p))]); err != nil {
			return done, err
		}
	}
	return len(p), nil
}
