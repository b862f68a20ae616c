package sched

// Random stands for rand.Uint64. Each goroutine has its own sequence, the same in
// every Run, so a schedule is all that a replay needs.
func Random() uint64 {
	draws := &run.draws
	if run.current != nil {
		draws = &run.current.draws
	}
	*draws++
	return mix(*draws)
}

// Secret stands for crypto/rand's Read. It always gives the same bytes.
func Secret(b []byte) (int, error) {
	for i := range b {
		b[i] = byte(mix(uint64(i)))
	}
	return len(b), nil
}

// mix is the generator SplitMix64.
func mix(n uint64) uint64 {
	n = (n + 1) * 0x9e3779b97f4a7c15
	n = (n ^ n>>30) * 0xbf58476d1ce4e5b9
	n = (n ^ n>>27) * 0x94d049bb133111eb
	return n ^ n>>31
}
