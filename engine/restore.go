package engine

import (
	"cmp"
	"io"
	"slices"

	"github.com/weir/weir/algorithms"
	"github.com/weir/weir/shard"
)

// Restore reads r to its end and replaces all the Limiter's keys with those
// that Save wrote, at one instant. Decisions go on meanwhile, against the old
// keys. After an error nothing has changed. It needs little memory beyond what
// the new keys take.
//
// The time since the Save counts as passed. If the limit has changed since,
// usage carries over as by SetLimit. Keys, Holds and Waits from before the call
// still refer to the old keys.
//
// The error is r's, [ErrDamaged], [ErrNewerFormat] or [ErrIncompatible].
func (l *Limiter) Restore(r io.Reader) error { return l.restore(openSnapshot(r)) }

// Load returns a new Limiter with the limit and the keys that Save wrote. The
// error is that of [Limiter.Restore], or of an option.
func Load(r io.Reader, opts ...Option) (*Limiter, error) {
	snapshot := openSnapshot(r)
	if snapshot.err != nil {
		return nil, snapshot.finish()
	}
	l, err := New(snapshot.header.limit, opts...)
	if err == nil {
		err = l.restore(snapshot)
	}
	if err != nil {
		return nil, err
	}
	return l, nil
}

func (l *Limiter) restore(r *snapshotReader) error {
	// The lock is not held while reading, which may take any time.
	ver := l.current().version.Load()
	limit := ver.limit
	if err := cmp.Or(r.err, r.header.limit.CheckCarryOver(limit)); err != nil {
		return cmp.Or(r.finish(), err)
	}
	ks, err := newKeyspace(limit, ver.perKey || r.header.perKey, l.current().options, shard.HasherOf(r.header.secret), l.closed)
	if err != nil {
		return err
	}
	if err := ks.load(r); err != nil {
		return err
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	old := l.current()
	ver = old.version.Load()
	if err := ks.setVersion(ver.limit, ver.perKey); err != nil {
		return err
	}
	ks.evicted.Add(old.evicted.Load())
	ks.rebuilds.Add(old.rebuilds.Load())
	ks.evict(newcomer{})
	ks.mergeLogs()
	if isClosed(l.closed) {
		ks.stopSweeping()
	} else {
		old.stopSweeping()
		ks.startSweeping(ks.clock.NowNano())
	}
	l.root.keyspace.Store(ks)
	return nil
}

const (
	// batchKeys is how many keys one importBatch takes.
	batchKeys = 512
	// A shard is taken to be complete when it has had none of the last
	// quietKeys × shards keys.
	quietKeys = 16
)

// loader fills a keyspace that is not yet shared.
//
// A shard's keys come in hash order, so in a table that grew as they came they
// would pile up in long probe runs. They wait in a list instead, until their
// number is known. The snapshot does not say when that is, and may come from
// another number of shards, but it goes through those in turn. So only a few lists
// are in use at a time.
type loader struct {
	ks      *keyspace
	layout  *layout
	pending [][]importedKey // for each shard
	checked []int           // each list's length at the last buildQuiet
	spare   [][]importedKey // emptied lists
	slots   []shard.Slot
}

// importBatch is a Meter under the saved limit, which holds keys until their
// table is built.
type importBatch struct {
	meter algorithms.Meter
	base  int64
}

type importedKey struct {
	shard.Slot
	batch *importBatch
	cell  *draft // in place of Word, for a key with a pace of its own
}

// weight is that of [tableMeta], under the saved limit.
func (ld *loader) weight(key importedKey, now int64) uint64 {
	if key.cell != nil {
		return key.cell.weight(key.cell.first, ld.ks.origin.saved, now)
	}
	return key.batch.meter.Usage(key.Word, now)
}

// load reads r's keys, to its end.
func (ks *keyspace) load(r *snapshotReader) error {
	o, err := newOrigin(ks, &r.header)
	if err != nil {
		return err
	}
	ks.origin = o
	ld := loader{ks: ks}
	ld.divide(1)
	var batch *importBatch
	var keys, reads int
	for fp, entries, pace := r.key(nil); fp != 0; fp, entries, pace = r.key(entries) {
		// A batch's base is read after its keys were, since the Save may still be going on.
		if keys%batchKeys == 0 || reads != r.reads {
			batch, reads = ld.newBatch(batchKeys), r.reads
		}
		for i := range entries {
			entries[i].At = o.placeEntry(entries[i].At, batch.base)
		}
		key := importedKey{shard.Slot{Fingerprint: fp, Word: batch.meter.Import(entries)}, batch, nil}
		if pace != (algorithms.Pace{}) && len(entries) > 0 {
			key.cell = new(newCell(pace.Repay(entries[0], batch.base, 0), pace, nil))
		}
		if ld.weight(key, batch.base) > 0 {
			ld.add(key)
		}
		if keys++; int64(keys) == shard.MaxKeys {
			ld.divide(shard.CountFor(min(ld.expectedKeys(), int64(ks.maxKeys))))
		} else if int64(keys) > shard.MaxKeys && keys%(quietKeys*len(ld.pending)) == 0 {
			ld.buildQuiet(r)
		}
	}
	for i := range ld.pending {
		ld.build(i, r)
	}
	o.loadedAt = ks.clock.NowNano()
	return r.finish()
}

// expectedKeys estimates how many keys the snapshot has, from the first ones, which are all in one
// list. They come from its lowest shards, so the more there are, the lower their fingerprints.
// The last of those shards may be partly read, which the estimate allows for.
func (ld *loader) expectedKeys() int64 {
	keys := ld.pending[0]
	if len(keys) == 0 {
		return int64(ld.ks.maxKeys)
	}
	slices.SortFunc(keys, func(a, b importedKey) int { return cmp.Compare(a.Fingerprint, b.Fingerprint) })
	return shard.MaxKeys << 32 / int64(keys[len(keys)/2].Fingerprint>>32+1)
}

// divide gives the keyspace n shards. None may have been built yet.
func (ld *loader) divide(n int) {
	keys := slices.Concat(ld.pending...)
	ld.layout, ld.pending, ld.checked = newLayout(n, emptyTable), make([][]importedKey, n), make([]int, n)
	ld.ks.layout.Store(ld.layout)
	for _, key := range keys {
		ld.add(key)
	}
}

func (ld *loader) newBatch(keys int) *importBatch {
	base := ld.ks.version.Load().meterBase(ld.ks.clock.NowNano())
	return &importBatch{ld.ks.origin.saved.compiled.Meter(base, keys), base}
}

func (ld *loader) add(key importedKey) {
	i := ld.layout.Index(key.Fingerprint)
	if last := len(ld.spare) - 1; ld.pending[i] == nil && last >= 0 {
		ld.pending[i], ld.spare = ld.spare[last], ld.spare[:last]
	}
	ld.pending[i] = append(ld.pending[i], key)
	// Chance never gives a shard a quarter more than its share of the cap.
	if share := max(ld.ks.maxKeys/len(ld.pending), batchKeys); len(ld.pending[i])/2 >= share {
		ld.pending[i] = ld.keepHeaviest(ld.pending[i], share+share/4)
	}
}

// keepHeaviest evicts all but n keys. It moves those to a new batch, since an old
// one keeps the entries of all its keys alive.
func (ld *loader) keepHeaviest(keys []importedKey, n int) []importedKey {
	batch := ld.newBatch(n)
	slices.SortFunc(keys, func(a, b importedKey) int { return cmp.Compare(ld.weight(b, batch.base), ld.weight(a, batch.base)) })
	for i, key := range keys[:n] {
		keys[i].Word, keys[i].batch = batch.meter.CarryOver(key.batch.meter, key.Word, batch.base), batch
	}
	ld.ks.evicted.Add(int64(len(keys) - n))
	return slices.Delete(keys, n, len(keys))
}

// buildQuiet builds the shards that have had no key since the last call. One that
// gets more keys after all waits for the end, so none is built more than twice.
func (ld *loader) buildQuiet(r *snapshotReader) {
	for i, keys := range ld.pending {
		if len(keys) == ld.checked[i] && ld.layout.Set[i].Table() == emptyTable {
			ld.build(i, r)
		}
		ld.checked[i] = len(keys)
	}
}

// build gives shard i a table of its pending keys, and of those that it has.
func (ld *loader) build(i int, r *snapshotReader) {
	ks, keys := ld.ks, ld.pending[i]
	if len(keys) == 0 || r.err != nil {
		return
	}
	old, added := ld.layout.Set[i].Table(), len(keys)
	built := &importBatch{old.Meta.meter, old.Meta.base}
	for fp, word := range old.All() {
		key := importedKey{shard.Slot{Fingerprint: fp, Word: word}, built, nil}
		if c := old.Meta.cells.find(word); c != nil {
			key.cell = new(c.copy())
		}
		keys = append(keys, key)
	}
	var cells int
	for _, key := range keys {
		if key.cell != nil {
			cells++
		}
	}
	// The table starts halfway to full. The saved one may have been full, and a new
	// one for as many keys would be over half as large again.
	t := ks.newTable(ld.layout, ks.version.Load(), len(keys)-len(keys)/5, cells, ks.clock.NowNano())
	var entries int64
	ld.slots = ld.slots[:0]
	for j, key := range keys {
		if key.cell != nil {
			key.Word = t.Meta.cells.fill(key.Fingerprint, *key.cell)
		} else {
			key.Word = t.Meta.meter.CarryOver(key.batch.meter, key.Word, key.batch.base)
		}
		if ld.slots = append(ld.slots, key.Slot); t.Meta.indirect != nil && j < added {
			entries += t.Meta.indirect.Size(key.Word)
		}
	}
	if !t.Fill(ld.slots) {
		r.fail("a key comes twice")
	}
	ld.layout.Set[i].Replace(old, t)
	ks.keys.Add(int64(added))
	ks.entries.Add(entries)
	ld.pending[i], ld.spare = nil, append(ld.spare, keys[:0])
}
