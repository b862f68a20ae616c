package engine

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math"

	"github.com/weir/weir/algorithms"
	"github.com/weir/weir/internal/calendar"
	"github.com/weir/weir/shard"
)

const (
	readSize = 64 << 10
	// maxField is more than a snapshot's header takes, or any field after it.
	maxField = 1 << 10
)

// snapshotReader decodes a snapshot as it is read, through a buffer of fixed
// size. Nothing that it returns can be trusted until finish has returned nil.
type snapshotReader struct {
	decoder // its rest ends at buf[body]
	src     io.Reader
	srcErr  error // io.EOF once src has ended
	// buf holds back the last four bytes read, since they may be the checksum.
	buf   []byte
	body  int
	sum   uint32 // of all before buf[body]
	reads int    // how often buf has been filled

	header snapshotHeader
}

type snapshotHeader struct {
	recognized bool // it begins with snapshotMagic
	limit      Limit
	perKey     bool
	secret     [shard.SecretSize]byte
	saved      int64 // in Unix nanoseconds
}

// openSnapshot reads a snapshot's header.
func openSnapshot(src io.Reader) *snapshotReader {
	r := &snapshotReader{src: src, buf: make([]byte, 0, readSize)}
	r.fill()
	h := &r.header
	if h.recognized = string(r.bytes(len(snapshotMagic))) == snapshotMagic; !h.recognized {
		r.fail("it is not a Weir snapshot")
	}
	if h.perKey, h.limit = r.format(snapshotFormat) > 1, r.limit(); h.perKey {
		r.calendar(&h.limit)
	}
	h.secret, h.saved = [shard.SecretSize]byte(r.bytes(shard.SecretSize)), r.number(math.MaxInt64)
	if err := h.limit.Validate(); err != nil {
		r.fail(err.Error())
	}
	mayBePerKey := h.limit.Algorithm.IsBucket() || h.limit.Algorithm == FixedWindow && calendar.Longest(h.limit.Per) != 0
	if h.perKey && !mayBePerKey || !h.perKey && h.limit.IsCalendar() {
		r.fail("its format does not suit its limit")
	}
	return r
}

// fill moves what is not yet decoded to the front of buf, and reads on.
func (r *snapshotReader) fill() {
	kept := len(r.rest)
	r.buf = append(r.buf[:0], r.buf[r.body-kept:]...)
	for len(r.buf) < cap(r.buf) && r.srcErr == nil {
		var n int
		n, r.srcErr = r.src.Read(r.buf[len(r.buf):cap(r.buf)])
		r.buf = r.buf[:len(r.buf)+n]
	}
	r.body = max(len(r.buf)-crc32.Size, 0)
	r.rest, r.sum = r.buf[:r.body], crc32.Update(r.sum, castagnoli, r.buf[kept:r.body])
	r.reads++
}

// more makes sure that the next field is in buf, unless src ends first.
func (r *snapshotReader) more() {
	if len(r.rest) < maxField && r.srcErr == nil && r.err == nil {
		r.fill()
	}
}

// key returns the next key, with its entries in buf and their At in Unix
// nanoseconds. fp is 0 after the last key, and after an error.
func (r *snapshotReader) key(buf []algorithms.Entry) (fp uint64, entries []algorithms.Entry, pace algorithms.Pace) {
	r.more()
	if fp = r.fixed(); fp == 0 {
		r.end()
		return 0, nil, pace
	}
	entries, before := buf[:0], r.header.saved
	for n := r.number(math.MaxInt32); n > 0 && r.err == nil; n-- {
		r.more()
		e := r.entry(before)
		if len(entries) > 0 && e.At < before {
			r.fail("a key's entries are out of order")
		}
		entries, before = append(entries, e), e.At
	}
	if r.header.perKey && r.header.limit.Algorithm.IsBucket() {
		pace = r.pace()
	}
	if r.err != nil {
		return 0, nil, pace
	}
	return fp, entries, pace
}

// finish reads src to its end, and returns the error that explains the rest:
// src's, then a wrong checksum, then the decoder's. So a damaged header is never
// taken for a newer format, or for another limit.
func (r *snapshotReader) finish() error {
	for r.srcErr == nil {
		r.rest = nil
		r.fill()
	}
	if !errors.Is(r.srcErr, io.EOF) {
		return r.srcErr
	}
	if r.header.recognized && r.sum != binary.LittleEndian.Uint32(r.buf[r.body:]) {
		r.err = nil
		r.fail("its checksum does not match")
	}
	return r.err
}
