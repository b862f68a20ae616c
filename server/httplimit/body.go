package httplimit

import (
	"context"
	"io"
	"runtime"
)

// body is a response's body that holds places in flight.
type body struct {
	io.ReadCloser
	release func()
	cleanup runtime.Cleanup
	// upgraded marks a connection that has switched protocols. Its writes may go on after its reads end.
	upgraded bool
}

// releasing returns a body that calls release when it ends, is closed or has been collected, or when
// the request's context ends, and with it the response. release must bear repeating.
func releasing(ctx context.Context, inner io.ReadCloser, release func()) io.ReadCloser {
	w, upgraded := inner.(io.Writer)
	b := &body{ReadCloser: inner, release: release, upgraded: upgraded}
	if !upgraded { // such a connection outlives the context
		stop := context.AfterFunc(ctx, release)
		b.release = func() {
			stop()
			release()
		}
	}
	if b.cleanup = runtime.AddCleanup(b, func(release func()) { release() }, b.release); upgraded {
		return struct {
			*body
			io.Writer
		}{b, w}
	}
	return b
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !b.upgraded {
		b.end()
	}
	return n, err
}

func (b *body) Close() error {
	defer b.end()
	return b.ReadCloser.Close()
}

func (b *body) end() {
	b.cleanup.Stop()
	b.release()
}
