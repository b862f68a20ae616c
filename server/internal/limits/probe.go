package limits

import (
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/keys"
)

// DoEach has claim i do verbs[i], which is Take, Peek or Charge, in order and in one trip. A ban
// refuses all but a Charge. The results are neither counted nor waived; see [Count].
func (b *Batch) DoEach(verbs []Verb) {
	b.Results = resize(b.Results, len(b.Claims))
	for i, verb := range verbs {
		c, r := &b.Claims[i], &b.Results[i]
		switch l, key := c.Limiter, view.String(c.Key); {
		case l.shared != nil && verb == Charge:
			b.board(i, Charge, c.Key)
		case l.shared != nil:
			b.boardUnlessBanned(i, verb)
		case verb == Charge:
			*r = Result{Decision: l.decider.Charge(key, c.Cost), Limiter: l}
		case l.refuse(r, c.Key, c.Cost):
		case verb == Peek:
			r.Decision = l.decider.Peek(key, c.Cost)
		default:
			r.Decision = l.decider.Take(key, c.Cost)
		}
	}
	b.sendEach()
}

// Count makes a result that is not yet counted one of its limit's decisions. With
// shadow set, or in shadow mode, a denial is waived.
func Count(r *Result, key keys.Key, shadow bool) {
	if shadow {
		r.Limiter.recordInShadow(r, key)
	} else {
		r.Limiter.record(r, key, 0)
	}
}
