package engine

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"sync/atomic"

	"github.com/weir/weir/algorithms"
)

// A snapshot of format 1 has these fields, encoded as in codec.go:
//
//	"WEIRSNAP", the format, the limit, the hash's secret, the date of saving
//	for each key with usage: its fixed fingerprint, a count, that many entries
//	a fixed 0
//	the fixed CRC-32C of all the above, in 4 bytes
//
// Format 2 is written only if keys may have a rate or a calendar of their own. The
// limit is followed by its calendar, and on a bucket each key by its pace, which is
// zero under the limit itself. A fixed window's entries are those of a dated one.
//
// Every format must begin with the same two fields and end with the same checksum.
const (
	snapshotMagic  = "WEIRSNAP"
	snapshotFormat = 2
	flushAbove     = 64 << 10
)

var (
	// ErrDamaged means that a snapshot is cut short, altered or not one at all,
	// or that a saved Hold is malformed.
	ErrDamaged = errors.New("the saved state is damaged")
	// ErrNewerFormat means that a later release wrote a snapshot or a saved Hold.
	ErrNewerFormat = errors.New("the saved state is in a newer format")
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Save writes every key's usage to w while decisions go on. Each key is saved
// as it stood at some moment of the call. SetLimit, Restore and Close wait
// for it. Places are not saved, except by their holds.
//
// The snapshot holds no key, but it holds the hash's secret, with which one
// could test for a key or make two keys collide. Keep it private.
func (l *Limiter) Save(w io.Writer) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	ks := l.current()
	secret, saved := ks.hasher.Secret(), ks.clock.NowNano()
	ks.realign()
	ver := ks.version.Load()
	offset := ks.dateOffset(ver)
	// The format has no date before 1970. A current window that starts in the future
	// is saved as of its start, which Restore takes for the step back that it was.
	saved = ver.meterBase(max(saved, -offset))
	b := appendLimit(appendNumbers([]byte(snapshotMagic), 1), ver.limit)
	if ver.perKey {
		b = appendCalendar(appendLimit(appendNumbers([]byte(snapshotMagic), 2), ver.limit), ver.limit)
	}
	b = appendNumbers(append(b, secret[:]...), saved+offset)

	var sum uint32
	var entries []algorithms.Entry
	for first, p := range ks.parts(0) {
		// If t is replaced during the loop, its frozen words are still ones that the
		// keys had during this call.
		t := p.table
		now := ks.clock.NowNano()
		for fp, word := range t.All() {
			if fp < first { // it came with an earlier part
				continue
			}
			var pace algorithms.Pace
			entries, pace = ks.export(entries[:0], t, fp, word, now)
			if len(entries) == 0 {
				continue
			}
			b = appendNumbers(binary.LittleEndian.AppendUint64(b, fp), int64(len(entries)))
			before := saved
			for _, e := range entries {
				b, before = appendEntry(b, e, before), e.At
			}
			if ver.perKey && ks.isBucket {
				b = appendPace(b, pace)
			}
		}
		if len(b) > flushAbove {
			if _, err := w.Write(b); err != nil {
				return err
			}
			sum, b = crc32.Update(sum, castagnoli, b), b[:0]
		}
	}
	b = binary.LittleEndian.AppendUint64(b, 0)
	_, err := w.Write(binary.LittleEndian.AppendUint32(b, crc32.Update(sum, castagnoli, b)))
	return err
}

// export appends the usage of a key that t has word for, and returns its pace if it has one of its own.
func (ks *keyspace) export(dst []algorithms.Entry, t *table, fp, word uint64, now int64) (entries []algorithms.Entry, pace algorithms.Pace) {
	if c := t.Meta.cells.find(word); c != nil {
		if e := c.usage(atomic.LoadUint64(&c.word), now); e.Units+e.Part > 0 {
			dst = append(dst, e)
		}
		if !c.follows() {
			pace = c.pace
		}
		return dst, pace
	}
	entries, ok := t.Meta.meter.Export(dst, word, now)
	for !ok {
		var lk lookup
		ks.find(&lk, fp)
		entries, ok = lk.table.Meta.meter.Export(entries[:len(dst)], lk.word, lk.now)
	}
	return entries, pace
}
