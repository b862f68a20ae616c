package engine

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"

	"github.com/weir/weir/algorithms"
	"github.com/weir/weir/shard"
)

// A snapshot of format 1 has these fields, encoded as in codec.go:
//
//	"WEIRSNAP", the format, the limit, the hash's secret, the instant of saving
//	for each key with usage: its fixed fingerprint, a count, that many entries
//	a fixed 0
//	the fixed CRC-32C of all the above, in 4 bytes
//
// Every format must begin with the same two fields and end with the same checksum.
const (
	snapshotMagic  = "WEIRSNAP"
	snapshotFormat = 1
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
// for it.
//
// The snapshot holds no key, but it holds the hash's secret, with which one
// could test for a key or make two keys collide. Keep it private.
func (l *Limiter) Save(w io.Writer) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	ks := l.keyspace.Load()
	secret, saved := ks.hasher.Secret(), ks.clock.NowNano()
	b := appendNumbers([]byte(snapshotMagic), snapshotFormat)
	b = append(appendLimit(b, ks.version.Load().limit), secret[:]...)
	b = appendNumbers(b, saved)

	var sum uint32
	var entries []algorithms.Entry
	for i := range ks.shards {
		// If t is replaced during the loop, its frozen words are still ones that the
		// keys had during this call.
		t := ks.shards[i].Table()
		now := ks.clock.NowNano()
		for fp, word := range t.All() {
			var ok bool
			for entries, ok = t.Meta.meter.Export(entries[:0], word, now); !ok; {
				var lk lookup
				ks.find(&lk, fp)
				entries, ok = lk.table.Meta.meter.Export(entries[:0], lk.word, lk.now)
			}
			if len(entries) == 0 {
				continue
			}
			b = appendNumbers(binary.LittleEndian.AppendUint64(b, fp), int64(len(entries)))
			before := saved
			for _, e := range entries {
				b, before = appendEntry(b, e, before), e.At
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

// Restore reads r to its end and replaces all the Limiter's keys with those
// that Save wrote, at one instant. Decisions go on meanwhile, against the old
// keys. After an error nothing has changed.
//
// The time since the Save counts as passed. If the limit has changed since,
// usage carries over as by SetLimit. Keys, Holds and Waits from before the call
// still refer to the old keys.
//
// The error is r's, [ErrDamaged], [ErrNewerFormat] or [ErrIncompatible].
func (l *Limiter) Restore(r io.Reader) error {
	var file bytes.Buffer
	if _, err := io.Copy(&file, r); err != nil {
		return err
	}
	d := openSnapshot(file.Bytes())
	return l.restore(d.limit(), d)
}

// Load returns a new Limiter with the limit and the keys that Save wrote. The
// error is that of [Limiter.Restore], or of an option.
func Load(r io.Reader, opts ...Option) (*Limiter, error) {
	var file bytes.Buffer
	if _, err := io.Copy(&file, r); err != nil {
		return nil, err
	}
	d := openSnapshot(file.Bytes())
	limit := d.limit()
	if err := limit.Validate(); err != nil {
		d.fail(err.Error())
		return nil, d.err
	}
	l, err := New(limit, opts...)
	if err == nil {
		err = l.restore(limit, d)
	}
	if err != nil {
		return nil, err
	}
	return l, nil
}

func (l *Limiter) restore(limit Limit, d *decoder) error {
	secret, saved := d.bytes(shard.SecretSize), d.number(math.MaxInt64)
	if d.err != nil {
		return d.err
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	old := l.keyspace.Load()
	ks, err := newKeyspace(limit, old.options, shard.HasherOf([shard.SecretSize]byte(secret)), l.closed)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	if err := limit.CheckCarryOver(old.version.Load().limit); err != nil {
		return err
	}
	if err := ks.load(d, saved); err != nil {
		return err
	}
	if err := ks.setLimit(old.version.Load().limit); err != nil {
		return err
	}
	ks.evicted.Store(old.evicted.Load())
	ks.rebuilds.Add(old.rebuilds.Load())
	ks.evict(0, nil)
	if isClosed(l.closed) {
		ks.stopSweeping()
	} else {
		old.stopSweeping()
		ks.startSweeping(ks.clock.NowNano())
	}
	l.keyspace.Store(ks)
	return nil
}

// openSnapshot checks all that every format shares, and returns a decoder for the rest.
func openSnapshot(file []byte) *decoder {
	end := max(len(file)-4, 0)
	d := &decoder{rest: file[:end]}
	switch {
	case string(d.bytes(len(snapshotMagic))) != snapshotMagic:
		d.fail("it is not a Weir snapshot")
	case crc32.Checksum(file[:end], castagnoli) != binary.LittleEndian.Uint32(file[end:]):
		d.fail("its checksum does not match")
	}
	d.format(snapshotFormat)
	return d
}

// load fills a keyspace that is not yet shared. It reads the keys twice, first
// to size the tables. They come in hash order, so in a table that grew as they
// came they would pile up in long probe runs.
func (ks *keyspace) load(d *decoder, saved int64) error {
	slots := make([][]shard.Slot, len(ks.shards))
	counts := make([]int, len(ks.shards))
	first := *d
	first.keys(saved, func(fp uint64, _ []algorithms.Entry) { counts[ks.shards.Index(fp)]++ })
	if first.err != nil {
		return first.err
	}

	r, now := ks.version.Load(), ks.clock.NowNano()
	tables := make([]*table, len(ks.shards))
	d.keys(saved, func(fp uint64, entries []algorithms.Entry) {
		i := ks.shards.Index(fp)
		if tables[i] == nil {
			tables[i], slots[i] = r.newTable(counts[i], now), make([]shard.Slot, 0, counts[i])
		}
		// If the wall clock was set back, what lies ahead counts as used just now.
		for j := range entries {
			entries[j].At = min(entries[j].At, now)
		}
		meta := &tables[i].Meta
		if word := meta.meter.Import(entries); meta.meter.Usage(word, now) > 0 {
			slots[i] = append(slots[i], shard.Slot{Fingerprint: fp, Word: word})
			if meta.indirect != nil {
				ks.entries.Add(meta.indirect.Size(word))
			}
		}
		if counts[i]--; counts[i] == 0 {
			if !tables[i].Fill(slots[i]) {
				d.fail("a key comes twice")
			}
			ks.shards[i].Replace(emptyTable, tables[i])
			ks.keys.Add(int64(len(slots[i])))
			slots[i] = nil
		}
	})
	return d.err
}

// keys calls visit for each key of a snapshot, with entries that it may change.
func (d *decoder) keys(saved int64, visit func(fp uint64, entries []algorithms.Entry)) {
	var entries []algorithms.Entry
	for fp := d.fixed(); fp != 0; fp = d.fixed() {
		entries = entries[:0]
		before := saved
		for n := d.number(math.MaxInt32); n > 0 && d.err == nil; n-- {
			e := d.entry(before)
			if len(entries) > 0 && e.At < before {
				d.fail("a key's entries are out of order")
			}
			entries, before = append(entries, e), e.At
		}
		visit(fp, entries)
	}
	d.end()
}
