package sched

import (
	"fmt"
	"math"
	"strings"
)

// Unlimited is the Steps of a turn that is not preempted.
const Unlimited = math.MaxInt

// Turn lets a goroutine take a number of steps, or fewer if it blocks or returns.
type Turn struct {
	Goroutine, Steps int
	// Only, unless it is 0, counts only the steps that have one of its flags.
	Only Kind
}

// Schedule is the turns of a race, with the steps that each really took.
type Schedule []Turn

// String returns turns as goroutine:steps, with commas between them.
func (s Schedule) String() string {
	turns := make([]string, len(s))
	for i, turn := range s {
		turns[i] = fmt.Sprintf("%d:%d", turn.Goroutine, turn.Steps)
	}
	return strings.Join(turns, ",")
}

// ParseSchedule reads what String wrote.
func ParseSchedule(text string) (Schedule, error) {
	var s Schedule
	for field := range strings.SplitSeq(text, ",") {
		var turn Turn
		if _, err := fmt.Sscanf(field, "%d:%d", &turn.Goroutine, &turn.Steps); err != nil || turn.Steps < 0 {
			return nil, fmt.Errorf("the turn %q is not goroutine:steps", field)
		}
		s = append(s, turn)
	}
	return s, nil
}
