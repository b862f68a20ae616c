package contestant

import (
	"github.com/weir/weir/benchmarks/internal/measure"
	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/engine"
)

const module = "github.com/weir/weir/"

// defaultMaxKeys is the engine's cap when it is given none.
const defaultMaxKeys = 4_000_000

// Verb is a way of calling one limiter.
type Verb func(*engine.Limiter) measure.Loop

// NewEngine builds Weir's limiter for a setup. It has default options unless the
// setup has a cap, or more keys than the default cap.
func NewEngine(a engine.Algorithm, s Setup, options ...engine.Option) (*engine.Limiter, error) {
	if s.Cap > 0 {
		options = append(options, engine.WithMaxKeys(s.Cap))
	} else if s.Keys > defaultMaxKeys {
		options = append(options, engine.WithMaxKeys(2*s.Keys))
	}
	return engine.New(engine.Limit{Algorithm: a, Rate: s.Rate, Per: s.Per}, options...)
}

// Weir is the engine with one algorithm, called through one verb.
func Weir(name string, a engine.Algorithm, verb Verb) Contestant {
	return define(name, result.Weir, func(s Setup) (Limiter, error) {
		l, err := NewEngine(a, s)
		if err != nil {
			return Limiter{}, err
		}
		return Limiter{verb(l), func() { l.Close() }}, nil
	}).in(module+"engine", module+"clock", module+"shard", module+"algorithms", module+"internal")
}

// TakeAll claims each key from three limiters, all or none.
func TakeAll(name string, a engine.Algorithm) Contestant {
	return three(name, a, func(x, y, z *engine.Limiter) measure.Loop {
		return func(keys []string) (n int) {
			for _, key := range keys {
				d, _ := engine.TakeAll(
					engine.Claim{Limiter: x, Key: key, Cost: 1},
					engine.Claim{Limiter: y, Key: key, Cost: 1},
					engine.Claim{Limiter: z, Key: key, Cost: 1},
				)
				n += consume(d)
			}
			return n
		}
	})
}

// ThreeTakes takes each key from three limiters, one after the other.
func ThreeTakes(name string, a engine.Algorithm) Contestant {
	return three(name, a, func(x, y, z *engine.Limiter) measure.Loop {
		return func(keys []string) (n int) {
			for _, key := range keys {
				n += consume(x.Take(key, 1)) & consume(y.Take(key, 1)) & consume(z.Take(key, 1))
			}
			return n
		}
	})
}

func three(name string, a engine.Algorithm, verb func(x, y, z *engine.Limiter) measure.Loop) Contestant {
	return define(name, result.Weir, func(s Setup) (Limiter, error) {
		var open []*engine.Limiter
		closeAll := func() {
			for _, l := range open {
				l.Close()
			}
		}
		for range 3 {
			l, err := NewEngine(a, s)
			if err != nil {
				closeAll()
				return Limiter{}, err
			}
			open = append(open, l)
		}
		return Limiter{verb(open[0], open[1], open[2]), closeAll}, nil
	})
}
