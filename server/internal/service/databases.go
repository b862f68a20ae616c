package service

import (
	"bytes"
	"fmt"

	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/rules"
)

const (
	maxDatabases   = 1024
	usualDatabases = 16 // as many as Redis has by default
)

// Select notes that a client uses a database, so that operators' commands look there.
func (s *Service) Select(database int64) error {
	if database < 0 || database >= maxDatabases {
		return fmt.Errorf("DB index is out of range: Weir has 0 to %d", maxDatabases-1)
	}
	s.selected[database].Store(true)
	return nil
}

// inDatabases returns the keys that bare text means under l in the databases other than 0: in those
// that clients have selected, and in the rest of the usual ones.
func (s *Service) inDatabases(l *rules.Limiter, text string) (selected, rest []rules.Key) {
	if l.Name() != limits.ThrottleLimit || keys.ParseTerms(text) != nil {
		return nil, nil
	}
	for database := 1; database < maxDatabases; database++ {
		if s.selected[database].Load() {
			selected = append(selected, keys.AppendInDatabase(nil, database, text))
		} else if database < usualDatabases {
			rest = append(rest, keys.AppendInDatabase(nil, database, text))
		}
	}
	return selected, rest
}

// resolve is rules.Set.Resolve for every database. In one that no client has selected, a
// key may have usage or a ban from before a restart, or from another daemon.
func (s *Service) resolve(l *rules.Limiter, text string) ([]rules.Key, error) {
	found, err := s.Set.Resolve(l, text)
	selected, rest := s.inDatabases(l, text)
	found = append(found, selected...)
	var b limits.Batch
	for _, key := range rest {
		b.Claims = append(b.Claims, limits.Claim{Limiter: l, Key: key, Verb: limits.Usage})
	}
	b.TakeEach()
	for i, key := range rest {
		if b.Usages[i].Used > 0 || limits.BansKey(l, key) {
			found = append(found, key)
		}
	}
	return found, err
}

// mayHave reports whether a limit can have a key. Only that of CL.THROTTLE has databases.
func mayHave(l *rules.Limiter, key rules.Key) bool {
	return l.Name() == limits.ThrottleLimit || !bytes.HasPrefix(key, []byte{keys.Marker, byte(keys.Database)})
}
