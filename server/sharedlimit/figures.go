package sharedlimit

import "github.com/weir/weir/server/internal/limits"

// Figures gives package promlimit the limit's metrics.
func (s *store) Figures() []limits.Figure {
	stats, degraded := s.Stats(), int64(0)
	if stats.Degraded {
		degraded = 1
	}
	return []limits.Figure{
		{Name: "weir_shared_degraded", Help: "1 while Redis is unreachable and the node decides by itself.", Value: degraded},
		{Name: "weir_shared_outages_total", Help: "Times that Redis became unreachable.", Value: stats.Outages, Counter: true},
		{Name: "weir_shared_redis_calls_total", Help: "Round trips to Redis.", Value: stats.RedisCalls, Counter: true},
		{Name: "weir_shared_local_decisions_total", Help: "Decisions made without Redis's answer.", Value: stats.LocalDecisions, Counter: true},
		{Name: "weir_shared_keys", Help: "Keys for which the node holds a lease or a denial.", Value: stats.Keys},
	}
}
