package sched

// Mutex stands for sync.Mutex.
type Mutex struct {
	held    bool
	waiting int32
}

// TryLock stands for sync.Mutex's.
func (m *Mutex) TryLock() bool { return !Swap(&m.held, true) }

// Lock stands for sync.Mutex's.
func (m *Mutex) Lock() {
	for !m.TryLock() {
		if run.current != nil {
			run.current.waits++
		}
		markBarrier()
		m.waiting++
		block(func() bool { return !m.held })
		m.waiting--
	}
	if m.waiting > 0 {
		markBarrier()
	}
}

// Unlock stands for sync.Mutex's.
func (m *Mutex) Unlock() {
	if !Swap(&m.held, false) && !run.ending {
		Fail("unlock of an unlocked mutex")
	}
	if m.waiting > 0 {
		markBarrier()
	}
}

// Pool stands for sync.Pool. It starts each Run empty, and hands out the latest
// item first, so that any use of an item after its Put shows.
type Pool struct {
	New   func() any
	items []any
	run   int
}

func (p *Pool) enter() {
	if barrier(); p.run != runs {
		p.items, p.run = p.items[:0], runs
	}
}

// Get stands for sync.Pool's.
func (p *Pool) Get() any {
	if p.enter(); len(p.items) == 0 {
		return p.New()
	}
	item := p.items[len(p.items)-1]
	p.items = p.items[:len(p.items)-1]
	return item
}

// Put stands for sync.Pool's. Like the publishing of a [Pointer], it takes two steps.
func (p *Pool) Put(item any) {
	p.enter()
	p.items = append(p.items, item)
	barrier()
}
