package service

import (
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/limits"
)

// QueueThrottle adds a call that takes quantity units from a key of [limits.ThrottleLimit] under the given
// bucket. Each database has keys of its own. A quantity that can never fit is a denial, not an error.
func (s *Service) QueueThrottle(p *Pipeline, database int, text []byte, t limits.Throttle, quantity int64) error {
	if quantity < 0 {
		return limits.ErrNegativeThrottle
	}
	if len(text) > MaxKey {
		return CheckKey("key", view.String(text))
	}
	if p.throttled == nil || t != p.throttle {
		under, err := limits.UnderThrottle(s.Set.Limiter(limits.ThrottleLimit), t)
		if err != nil {
			return err
		}
		p.throttle, p.throttled = t, under
	}
	p.add(p.throttled, p.throttleKey(database, text), quantity, false, "")
	return nil
}

func (p *Pipeline) throttleKey(database int, text []byte) keys.Key {
	if database == 0 {
		return keys.FromText(text)
	}
	start := len(p.keys)
	p.keys = keys.AppendInDatabase(p.keys, database, view.String(text))
	return p.keys[start:]
}
