package resp

import "github.com/weir/weir/server/internal/service"

// maxQueued is the most that a transaction's commands may take, as for an HTTP body.
const maxQueued = 1 << 20

// transaction is the commands between MULTI and EXEC. Some clients wrap every pipeline in
// one. Its commands run in order, or not at all, but other connections' can come between them.
type transaction struct {
	open, failed bool
	count        int
	commands     []byte // as arrays
}

// bulky transactions are limited in number, and their clients may not pause for long.
func (t *transaction) bulky() bool { return len(t.commands) > bufferSize }

var (
	errAborted       = &refusal{"EXECABORT", "Transaction discarded because of previous errors.", statusInvalid}
	errTooMuchQueued = service.Errorf(service.TooLarge, "a transaction holds at most %d MiB of commands: split it, or use a pipeline without MULTI", maxQueued>>20)
)

func (c *conn) multi([][]byte) error {
	if c.transaction.open {
		return invalid("MULTI calls can not be nested")
	}
	c.transaction.open = true
	return c.ok(nil)
}

func (c *conn) enqueue(cmd *command, words [][]byte) {
	if t := &c.transaction; !t.failed {
		before := len(t.commands)
		t.commands, t.count = appendBulk(appendArray(t.commands, len(words)), words...), t.count+1
		if c.server.queued.Add(int64(len(t.commands) - before)); len(t.commands) > maxQueued {
			c.reject(cmd, errTooMuchQueued)
			return
		}
		c.SetBulky(t.bulky())
	}
	c.out = appendSimple(c.out, "QUEUED")
}

// reject refuses a command before it has run or been queued. A transaction then fails as a whole.
func (c *conn) reject(cmd *command, err error) {
	if c.refuse(cmd, err); c.transaction.open {
		c.endTransaction()
		c.transaction = transaction{open: true, failed: true}
	}
}

func (c *conn) endTransaction() {
	c.server.queued.Add(-int64(len(c.transaction.commands)))
	c.transaction = transaction{}
	c.SetBulky(false)
}

func (c *conn) discard([][]byte) error {
	if !c.transaction.open {
		return invalid("DISCARD without MULTI")
	}
	c.endTransaction()
	return c.ok(nil)
}

func (c *conn) exec([][]byte) error {
	t := &c.transaction
	if !t.open {
		return invalid("EXEC without MULTI")
	}
	defer c.endTransaction() // its memory counts until the answers are out
	if t.open = false; t.failed {
		return errAborted
	}
	c.out = appendArray(c.out, t.count)
	for rest := t.commands; len(rest) > 0 && !c.last; c.sendIfFull() {
		words, n, _ := parse(rest, c.args[:0]) // enqueue wrote it
		c.dispatch(words)
		rest = rest[n:]
	}
	c.flush()
	return nil
}
