package engine

// Places returns how many places an unsettled Hold has on a [Concurrent] Limiter.
// That is 0 once a Reset of its key has freed them.
func (h Hold) Places() int64 {
	if ks := h.key.keyspace; ks == nil || !ks.isPlaces || !h.key.holdsPlaces(h.receipt.Units) {
		return 0
	}
	return h.estimate
}
