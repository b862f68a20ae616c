package archive

import (
	"bufio"
	"fmt"
	"hash/crc32"
	"io"
)

// Decode checks a whole file of the given size, and returns its sections. It
// keeps none of their data in memory: each reads from file when it is read.
//
// The error is [ErrDamaged], [ErrNewer] or [ErrUnreadable]; a section's Data can
// return the last too.
func Decode(file io.ReaderAt, size int64) ([]Section, error) {
	file = exactReader{file}
	if err := verify(file, size); err != nil {
		return nil, err
	}
	var sections []Section
	for c := (chunkReader{file: file, at: int64(headerSize), end: size - crc32.Size}); c.at < c.end; {
		if err := c.nextChunk(); err != nil {
			return nil, err
		}
		name := make([]byte, c.left)
		if _, err := io.ReadFull(&c, name); err != nil {
			return nil, err
		}
		data := c
		sections = append(sections, Section{string(name), &data})
		for more := true; more; more = c.left > 0 {
			c.at += c.left
			if err := c.nextChunk(); err != nil {
				return nil, err
			}
		}
	}
	return sections, nil
}

// verify checks the header and the checksum.
func verify(file io.ReaderAt, size int64) error {
	header := make([]byte, min(size, int64(headerSize)))
	if _, err := file.ReadAt(header, 0); err != nil {
		return err
	}
	if len(header) < headerSize || string(header[:len(Magic)]) != Magic {
		return fmt.Errorf("%w: it lacks the header", ErrDamaged)
	}
	sound, err := checksumMatches(file, size)
	switch v := le.Uint32(header[len(Magic):]); {
	case err != nil:
		return err
	case v == version && sound:
		return nil
	case v == version:
		return fmt.Errorf("%w: its checksum does not match", ErrDamaged)
	case v == 0 || v > maxVersion || sound:
		return fmt.Errorf("%w: its version is garbled", ErrDamaged)
	default:
		return fmt.Errorf("%w: it has format %d, and this version reads up to %d", ErrNewer, v, version)
	}
}

// checksumMatches reports whether the file was written in this format, and is
// unchanged after its header. It sums this format's header in place of the
// file's, so a damaged version cannot pass for a later one.
func checksumMatches(file io.ReaderAt, size int64) (bool, error) {
	end := size - crc32.Size
	if end < int64(headerSize) {
		return false, nil
	}
	sum := crc32.New(castagnoli)
	sum.Write(le.AppendUint32([]byte(Magic), version))
	body := io.NewSectionReader(file, int64(headerSize), end-int64(headerSize))
	if _, err := bufio.NewReaderSize(body, 64<<10).WriteTo(sum); err != nil {
		return false, err
	}
	var stored [crc32.Size]byte
	_, err := file.ReadAt(stored[:], end)
	return sum.Sum32() == le.Uint32(stored[:]), err
}

// exactReader is for reads that lie within the file, so any short one is ErrUnreadable.
type exactReader struct{ file io.ReaderAt }

func (r exactReader) ReadAt(p []byte, at int64) (int, error) {
	n, err := r.file.ReadAt(p, at)
	if n == len(p) {
		return n, nil
	}
	// The cause is not wrapped, or an io.EOF could pass for the end of a section.
	return n, fmt.Errorf("%w: %s", ErrUnreadable, err.Error())
}

// chunkReader reads the bytes of chunks, up to an empty one.
type chunkReader struct {
	file    io.ReaderAt
	at, end int64 // the next byte, and where the chunks must end
	left    int64 // in the current chunk
	ended   bool
}

// nextChunk reads the length of the chunk that begins at c.at.
func (c *chunkReader) nextChunk() error {
	var length [4]byte
	if c.end-c.at >= int64(len(length)) {
		if _, err := c.file.ReadAt(length[:], c.at); err != nil {
			return err
		}
	}
	c.at, c.left = c.at+int64(len(length)), int64(le.Uint32(length[:]))
	if c.left > c.end-c.at {
		return fmt.Errorf("%w: a section is cut short", ErrDamaged)
	}
	return nil
}

func (c *chunkReader) Read(p []byte) (int, error) {
	if c.left == 0 && !c.ended {
		if err := c.nextChunk(); err != nil {
			return 0, err
		}
		c.ended = c.left == 0
	}
	if c.ended {
		return 0, io.EOF
	}
	n, err := c.file.ReadAt(p[:min(int64(len(p)), c.left)], c.at)
	c.at, c.left = c.at+int64(n), c.left-int64(n)
	return n, err
}
