package sched

import "slices"

// Channels stay real. They may carry only signals, and no send may block.

// Step comes before a channel operation that cannot block.
func Step() { barrier() }

// Close stands for the built-in close.
func Close(c chan<- struct{}) {
	barrier()
	close(c)
}

// Select stands for a receive, or a select statement of only receives. It
// receives from the first channel that is ready, and returns its index.
func Select(channels ...<-chan struct{}) int {
	for {
		barrier()
		if i := slices.IndexFunc(channels, isReady); i >= 0 {
			<-channels[i]
			return i
		}
		block(func() bool { return slices.ContainsFunc(channels, isReady) })
	}
}

// isReady takes nothing from c: an empty channel can be received from only if it
// is closed.
func isReady(c <-chan struct{}) bool {
	if len(c) > 0 {
		return true
	}
	select {
	case <-c:
		return true
	default:
		return false
	}
}
