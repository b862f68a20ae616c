package replay

import "time"

// maxSteps bounds a timeline, however long the log.
const maxSteps = 300

// stepLengths each divide the next. After them a step doubles.
var stepLengths = []time.Duration{
	time.Second, 5 * time.Second, 10 * time.Second, 30 * time.Second, time.Minute, 5 * time.Minute, 10 * time.Minute,
	30 * time.Minute, time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour, 24 * time.Hour,
}

// timeline counts requests and denials in steps that grow longer with the log. The zero value is empty.
type timeline struct {
	length     int64 // of a step
	start, end int64 // of the steps so far
	steps      []step
}

type step struct{ requests, denied int64 }

// add counts a request, which must not be before the last.
func (t *timeline) add(now int64) {
	if now >= t.end {
		t.extend(now)
	}
	t.steps[len(t.steps)-1].requests++
}

// deny counts the last request as denied.
func (t *timeline) deny() { t.steps[len(t.steps)-1].denied++ }

func (t *timeline) extend(now int64) {
	if t.steps == nil {
		t.length = int64(stepLengths[0])
		t.start = now - now%t.length
	}
	for (now-t.start)/t.length >= maxSteps {
		length := longer(t.length)
		*t = t.recut(t.start-t.start%length, length, 1)
	}
	t.steps = append(t.steps, make([]step, (now-t.start)/t.length+1-int64(len(t.steps)))...)
	t.end = t.start + int64(len(t.steps))*t.length
}

func longer(length int64) int64 {
	for _, next := range stepLengths {
		if int64(next) > length {
			return int64(next)
		}
	}
	return 2 * length
}

// recut returns the counts in at least n steps, which start no later and are no shorter than t's.
func (t *timeline) recut(start, length int64, n int) timeline {
	steps := make([]step, n)
	for i, s := range t.steps {
		at := int((t.start + int64(i)*t.length - start) / length)
		steps = append(steps, make([]step, max(at+1-len(steps), 0))...)
		steps[at] = step{steps[at].requests + s.requests, steps[at].denied + s.denied}
	}
	return timeline{length, start, start + int64(len(steps))*length, steps}
}

// export returns t in the steps of the whole log's timeline.
func (t *timeline) export(whole *timeline) Timeline {
	out := Timeline{Start: date(whole.start), StepSeconds: whole.length / int64(time.Second)}
	for _, s := range t.recut(whole.start, whole.length, len(whole.steps)).steps {
		out.Requests, out.Denied = append(out.Requests, s.requests), append(out.Denied, s.denied)
	}
	return out
}
