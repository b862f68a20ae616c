package engine

import "github.com/weir/weir/algorithms"

// Stats describes a Limiter's keys.
type Stats struct {
	// Keys is the number of keys tracked. It includes rested ones, which are
	// dropped in the background once they are two fifths of their shard.
	Keys int64
	// Entries is how many entries a sliding log has allocated; see WithMaxEntries.
	Entries int64
	// Evicted is the number of keys dropped at the cap with usage outstanding.
	Evicted int64
	// Rebuilds is the number of times that a shard's table was replaced.
	Rebuilds int64
	// Bytes is the size of the tables and of the sliding log's entries.
	Bytes int64
	// Places is how many are held over all keys, under Concurrent. Counting them reads every key.
	Places int64
}

// Stats returns the current figures.
func (l *Limiter) Stats() Stats {
	ks := l.current()
	stats := Stats{Keys: max(ks.keys.Load(), 0), Entries: max(ks.entries.Load(), 0), Evicted: ks.evicted.Load(), Rebuilds: ks.rebuilds.Load()}
	stats.Bytes = stats.Entries * algorithms.EntryBytes
	for first, p := range ks.parts(0) {
		if t := p.table; t != emptyTable {
			stats.Bytes += int64(t.Bytes() + t.Meta.cells.bytes())
			for fp, word := range t.All() {
				if !ks.isPlaces {
					break
				}
				if fp >= first {
					stats.Places += int64(t.Meta.meter.Usage(word, 0))
				}
			}
		}
	}
	return stats
}
