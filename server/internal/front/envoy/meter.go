package envoy

import (
	"encoding/binary"
	"net"
	"sync"
)

// What HTTP/2 says of frames (RFC 9113, sections 3.4, 4.1 and 6).
const (
	prefaceBytes = 24
	headerBytes  = 9

	dataFrame    = 0
	headersFrame = 1
	resetFrame   = 3

	endStream = 1 // a flag
)

const (
	// streamBytes is about what an open call costs before its message: its state, metadata and goroutine.
	streamBytes = 12 << 10
	// perMessageByte allows for the copy of a message, and for its answer.
	perMessageByte = 3
)

// meter charges each call to the room, from its first frame until its last has been written.
// gRPC tells nobody of a message that is half sent, or of an answer that its client leaves
// unread, so this follows the headers of the frames that pass.
type meter struct {
	net.Conn
	owner *conn

	mu      sync.Mutex
	in, out frames
	open    map[uint32]int64 // what each stream holds
	latest  uint32           // the last stream that was opened
}

func newMeter(plain net.Conn, owner *conn) *meter {
	return &meter{Conn: plain, owner: owner, in: frames{skip: prefaceBytes}, open: map[uint32]int64{}}
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.Conn.Read(p)
	var change int64
	m.mu.Lock()
	for rest := p[:n]; m.in.next(&rest); {
		var more int64
		switch kind, stream := m.in.kind(), m.in.stream(); {
		case kind == headersFrame && stream > m.latest:
			m.latest, more = stream, streamBytes
		case kind == dataFrame && m.open[stream] > 0:
			more = perMessageByte * int64(m.in.skip)
		case kind == resetFrame:
			change -= m.end(stream)
		}
		if more > 0 {
			m.open[m.in.stream()] += more
			change += more
		}
	}
	m.mu.Unlock()
	m.owner.room.add(m.owner, change)
	return n, err
}

func (m *meter) Write(p []byte) (int, error) {
	n, err := m.Conn.Write(p)
	var change int64
	m.mu.Lock()
	for rest := p[:n]; m.out.next(&rest); {
		if kind := m.out.kind(); kind == resetFrame || kind == headersFrame && m.out.flags()&endStream != 0 {
			change -= m.end(m.out.stream())
		}
	}
	m.mu.Unlock()
	m.owner.room.add(m.owner, change)
	return n, err
}

// end forgets a stream, and returns what it held.
func (m *meter) end(stream uint32) int64 {
	held := m.open[stream]
	delete(m.open, stream)
	return held
}

// frames finds the headers of the frames in one direction, however the bytes are cut up.
type frames struct {
	header [headerBytes]byte
	filled int
	skip   int // the bytes before the next header
}

// next consumes p up to the end of a header, and reports whether there was one.
// skip is then the length of its frame.
func (f *frames) next(p *[]byte) bool {
	skipped := min(f.skip, len(*p))
	copied := copy(f.header[f.filled:], (*p)[skipped:])
	f.skip, f.filled, *p = f.skip-skipped, f.filled+copied, (*p)[skipped+copied:]
	if f.filled < headerBytes {
		return false
	}
	f.filled, f.skip = 0, int(binary.BigEndian.Uint32(f.header[:])>>8)
	return true
}

func (f *frames) kind() byte     { return f.header[3] }
func (f *frames) flags() byte    { return f.header[4] }
func (f *frames) stream() uint32 { return binary.BigEndian.Uint32(f.header[5:]) &^ (1 << 31) }
