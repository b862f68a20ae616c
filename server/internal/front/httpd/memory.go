package httpd

import (
	"math/bits"
	"sync"
	"sync/atomic"
)

// A connection has a small buffer for each direction, which is all that an
// ordinary request needs. Whatever else it holds is counted until the request is
// answered: in the room if the caller was admitted, and else by listen.Conn.SetBulky.
const (
	smallBuffer = 8 << 10 // a batch of 100 in one read
	roomPerConn = 16 << 10
	minRoom     = 32 << 20

	// A body of up to smallBody needs next to no memory to decide. Past that a
	// batch's entries, results and answer take up to workPerByte for each byte, and
	// the bound on entries holds them to maxWork.
	smallBody   = 256
	workPerByte = 64
	maxWork     = 1 << 20
)

// room is the memory that a listener's large bodies and answers share.
type room struct {
	size int64
	used atomic.Int64
}

// take reports whether any room was left, and if so uses n bytes. So even an
// answer larger than the room can be sent, and the excess is one request's. The
// last quarter is not for large requests, which could keep out the ordinary ones.
func (r *room) take(n int64, large bool) bool {
	size := r.size
	if large {
		size -= size / 4
	}
	if r.used.Add(n)-n < size {
		return true
	}
	r.used.Add(-n)
	return false
}

// pools[i] holds arrays of smallBuffer<<i bytes, up to the largest request.
var pools [9]sync.Pool

func class(size int) int { return bits.Len(uint(max(size, 1)-1) / smallBuffer) }

// buffer is some bytes within a pooled array. The zero value has no array.
type buffer struct {
	data  []byte
	array *[]byte
}

func (b *buffer) size() int {
	if b.array == nil {
		return 0
	}
	return len(*b.array)
}

// resize moves the data to the start of an array of size bytes, rounded up.
func (b *buffer) resize(size int) {
	var array *[]byte
	if i := class(size); i < len(pools) {
		size = smallBuffer << i
		array, _ = pools[i].Get().(*[]byte)
	}
	if array == nil {
		array = new(make([]byte, size))
	}
	data := (*array)[:copy(*array, b.data)]
	b.release()
	b.data, b.array = data, array
}

func (b *buffer) release() {
	if i := class(b.size()); b.array != nil && i < len(pools) {
		pools[i].Put(b.array)
	}
	*b = buffer{}
}
