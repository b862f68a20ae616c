package fleet

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/weir/weir/engine"
)

// A saved outbox is a byte with its format, a gob stream of letters, and the CRC-32 of both.
const outboxFormat = 1

// Save writes what is waiting. That is everything once the nodes have closed; of an open node, it is only
// the settlements and renewals. Keep it private: it holds tickets.
func (o *Outbox) Save(w io.Writer) error {
	sum := crc32.NewIEEE()
	summed := io.MultiWriter(w, sum)
	if _, err := summed.Write([]byte{outboxFormat}); err != nil {
		return err
	}
	enc := gob.NewEncoder(summed)
	for _, l := range o.contents() {
		if err := enc.Encode(l); err != nil {
			return err
		}
	}
	_, err := w.Write(sum.Sum(nil))
	return err
}

// Restore adds what Save wrote, or nothing after an error. Each change counts once in a Redis, however
// often and wherever it is restored. The time since saving counts as passed.
//
// The error is r's, [engine.ErrDamaged] or [engine.ErrNewerFormat].
func (o *Outbox) Restore(r io.Reader) error {
	saved, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	letters, err := decodeLetters(saved)
	if err != nil {
		return fmt.Errorf("fleet: outbox: %w", err)
	}
	for _, l := range letters {
		o.add(l)
	}
	return nil
}

func decodeLetters(saved []byte) (letters []*letter, err error) {
	end := len(saved) - crc32.Size
	if end < 1 || crc32.ChecksumIEEE(saved[:end]) != binary.BigEndian.Uint32(saved[end:]) {
		return nil, fmt.Errorf("%w: its checksum is wrong", engine.ErrDamaged)
	} else if saved[0] > outboxFormat {
		return nil, fmt.Errorf("%w: it is format %d, and this release reads up to format %d", engine.ErrNewerFormat, saved[0], outboxFormat)
	}
	stream := bytes.NewReader(saved[1:end])
	for dec := gob.NewDecoder(stream); stream.Len() > 0; {
		l := new(letter)
		if err := dec.Decode(l); err != nil {
			return nil, fmt.Errorf("%w: %w", engine.ErrDamaged, err)
		} else if (l.Op == nil) == (l.Ban == nil) || l.Op != nil && !l.Op.Valid() {
			return nil, fmt.Errorf("%w: it has a change that cannot be sent", engine.ErrDamaged)
		}
		letters = append(letters, l)
	}
	return letters, nil
}
