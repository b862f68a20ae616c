package rules

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"sync/atomic"

	"github.com/weir/weir/server/internal/match"
)

// maxWarnings bounds the warnings of one Set, since requests choose their subjects.
const maxWarnings = 32

// warnings remembers which have been logged.
type warnings struct {
	hashes [maxWarnings]atomic.Uint64 // of their subjects, from the start; 0 is free
}

// first reports whether a warning on this subject is due. It does not keep subject.
func (w *warnings) first(subject string) bool {
	hash := maphash.String(warningSeed, subject) | 1
	for i := range w.hashes {
		if w.hashes[i].Load() == 0 && w.hashes[i].CompareAndSwap(0, hash) {
			return true
		}
		if w.hashes[i].Load() == hash {
			break
		}
	}
	return false
}

var warningSeed = maphash.MakeSeed()

// warn logs, once each, the signs that requests are not being limited as the rules intend.
func (s *Set) warn(m *match.Match) {
	log := s.options.Logger()
	if m.UndefinedTier {
		s.warnOfTier(m.GivenTier)
	}
	if m.UnreadHeader == "" || !s.warnedHeaders.first(m.UnreadHeader) {
		return
	}
	peer := "unix"
	if m.Addr.IsValid() {
		peer = m.Addr.String()
	}
	switch m.UnreadHeader {
	case match.Missing:
		log.Warn("a trusted proxy sent no address_header, so such requests share its budget; "+
			"if that was no health check, have every proxy on the way pass the header on", "peer", peer)
	case cmp.Or(s.current.Load().matcher.AddressHeader, "X-Forwarded-For"):
		log.Warn(m.UnreadHeader+" came from a peer that is not trusted, so all its clients share one budget; "+
			"if it is your proxy, add it to trusted_proxies", "peer", peer)
	default:
		log.Warn(m.UnreadHeader+" is not read, so all the clients of this peer share one budget; "+
			"if it is your proxy, have it send X-Forwarded-For or name this in address_header, and list it in trusted_proxies", "peer", peer)
	}
}

func (s *Set) warnOfTier(tier string) {
	if s.warnedTiers.first(tier) {
		s.options.Logger().Warn("a client's tier is not defined, so it counts as anonymous; where no rule names anonymous, every tier's limits apply to it",
			"tier", fmt.Sprintf("%.64s", tier))
	}
}
