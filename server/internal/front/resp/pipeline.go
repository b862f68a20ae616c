package resp

import "github.com/weir/weir/server/internal/traffic"

// Commands on keys are decided together, as far as they have arrived together.
// Whatever else comes first flushes them, so that effects and answers keep their order.

// maxPiped bounds a pipeline's memory, and how long its first answer waits.
const maxPiped = 256

// run is some consecutive calls in the pipeline that one command made.
type run struct {
	command *command
	calls   int
	timing  traffic.Timing
}

func (c *conn) pipe(cmd *command, args [][]byte) {
	if err := cmd.run(c, args); err != nil {
		c.refuse(cmd, err)
		return
	}
	if n := len(c.runs); n > 0 && c.runs[n-1].command == cmd {
		c.runs[n-1].calls++
	} else {
		c.runs = append(c.runs, run{command: cmd, calls: 1})
	}
	if c.pipeline.Len() == maxPiped {
		c.flush()
	}
}

// flush decides the pipeline's calls, and appends their answers.
func (c *conn) flush() {
	if len(c.runs) == 0 {
		return
	}
	for i := range c.runs {
		r := &c.runs[i]
		r.timing = r.command.route.BeginGroup(r.calls)
	}
	c.server.svc.Flush(&c.pipeline)
	out, i := c.out, 0
	for _, r := range c.runs {
		var denied int64
		for end := i + r.calls; i < end; i++ {
			if out = r.command.answer(c, out, i); !c.pipeline.Results[i].Allowed {
				denied++
			}
		}
		r.command.route.EndGroup(r.timing, statusOK, int64(r.calls)-denied)
		r.command.route.EndGroup(r.timing, statusDenied, denied)
	}
	c.out, c.runs = out, c.runs[:0]
	c.pipeline.Reset()
}
