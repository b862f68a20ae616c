package measure

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime/trace"
	"strconv"
	"strings"
	"time"
)

// Background is how long goroutines ran, by the function that each began in.
type Background map[string]time.Duration

// In returns the time of the goroutines that began in a package or below it.
func (b Background) In(path string) (total time.Duration) {
	for function, ran := range b {
		if strings.HasPrefix(function, path+".") || strings.HasPrefix(function, path+"/") {
			total += ran
		}
	}
	return total
}

// Watch runs work under the execution tracer, which alone can tell whose
// goroutines ran. It knows those that start during work, timers' functions
// among them, and counts their time from when work calls begin. The scheduler's
// own time, such as that to wake a thread, is nobody's.
func Watch(work func(begin func()) error) (Background, error) {
	file, err := os.CreateTemp("", "weir-trace-")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if err := trace.Start(file); err != nil {
		return nil, err
	}
	err = work(func() { trace.Log(context.Background(), beginMark, "") })
	trace.Stop()
	if err != nil {
		return nil, err
	}
	var complaint bytes.Buffer
	tool := exec.Command("go", "tool", "trace", "-d=parsed", file.Name())
	tool.Stderr = &complaint
	events, err := tool.Output()
	if err != nil {
		return nil, fmt.Errorf("go tool trace: %w: %s", err, &complaint)
	}
	return parseTrace(string(events))
}

const beginMark = "weir-begin"

var transition = regexp.MustCompile(`StateTransition Time=(\d+) GoID=(\d+) (\w+)->(\w+) [^\n]*(?:\nTransitionStack=\n\t(\S+))?`)

func parseTrace(events string) (Background, error) {
	begin := strings.Index(events, beginMark)
	matches := transition.FindAllStringSubmatchIndex(events, -1)
	if begin < 0 || matches == nil {
		return nil, errors.New("go tool trace printed no goroutines or no beginning; its format may have changed")
	}
	ran, began, since := Background{}, map[string]string{}, map[string]int64{}
	for _, m := range matches {
		group := func(i int) string { return events[max(m[2*i], 0):max(m[2*i+1], 0)] }
		now, err := strconv.ParseInt(group(1), 10, 64)
		if err != nil {
			return nil, err
		}
		switch id, from, to := group(2), group(3), group(4); {
		case from == "NotExist":
			began[id] = group(5)
		case from == to: // the tracer restates each goroutine's state every second
		case to == "Running":
			since[id] = now
		case from == "Running" && m[0] > begin && began[id] != "":
			ran[began[id]] += time.Duration(now - since[id])
		}
	}
	return ran, nil
}
