package envoy

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/descriptor"
	"github.com/weir/weir/server/internal/service"
)

// request is a RateLimitRequest. It is read here and not by the generated code, which builds all of a
// message before its length can be checked, and refuses a string that is not UTF-8. Envoy copies
// clients' headers into those strings, and by default lets a request pass if the service refuses it.
type request struct {
	service.Query
	message []byte // what the strings are views of
	entries []descriptor.Entry
	err     error // why the message is refused

	response response
	reusable bool
}

var (
	errMalformed   = errors.New("the message is not a RateLimitRequest")
	errNegative    = errors.New("is_negative_hits is not supported: nothing can be refunded")
	errDescriptors = service.Errorf(service.TooLarge, "a request holds at most %d descriptors", service.MaxBatch)
	errEntries     = service.Errorf(service.TooLarge, "a descriptor holds at most %d entries", descriptor.MaxDepth)
)

// field is one field of a message. tag is its number and wire type.
type field struct {
	tag    uint64
	number uint64
	bytes  []byte
}

// A tag is a field's number times 8, plus one of these.
const (
	varint    = uint64(protowire.VarintType)
	delimited = uint64(protowire.BytesType)
)

// next cuts a message's first field off. It reports false at the end, or once there is an error.
func (r *request) next(message *[]byte, f *field) bool {
	if len(*message) == 0 || r.err != nil {
		return false
	}
	number, kind, n := protowire.ConsumeTag(*message)
	size := -1
	if n > 0 && number <= protowire.MaxValidNumber {
		switch rest := (*message)[n:]; kind {
		case protowire.VarintType:
			f.number, size = protowire.ConsumeVarint(rest)
		case protowire.BytesType:
			f.bytes, size = protowire.ConsumeBytes(rest)
		case protowire.Fixed32Type, protowire.Fixed64Type:
			size = protowire.ConsumeFieldValue(number, kind, rest)
		default: // groups, which nest without bound, and which proto3 lacks
		}
	}
	if size < 0 {
		r.err = errMalformed
		return false
	}
	f.tag, *message = protowire.EncodeTag(number, kind), (*message)[n+size:]
	return true
}

// manyDescriptors is more than Envoy sends. Deciding takes many times the bytes of each.
const manyDescriptors = 32

// hasMany reports whether r.message has more than manyDescriptors fields, before any is parsed.
func (r *request) hasMany() bool {
	var f field
	fields := 0
	r.err = nil
	for message := r.message; fields <= manyDescriptors && r.next(&message, &f); {
		fields++
	}
	return fields > manyDescriptors
}

// parse reads r.message, and passes over the fields that it does not know.
func (r *request) parse() {
	r.Domain, r.Descriptors, r.entries, r.err = "", r.Descriptors[:0], r.entries[:0], nil
	var hits uint32
	var f field
	for message := r.message; r.next(&message, &f); {
		switch f.tag {
		case 1<<3 | delimited:
			r.Domain = view.String(f.bytes)
		case 2<<3 | delimited:
			r.parseDescriptor(f.bytes)
		case 3<<3 | varint:
			if hits = uint32(f.number); f.number>>32 != 0 {
				r.err = fmt.Errorf("hits_addend is %d, which no uint32 is", int64(f.number))
			}
		}
	}
	for i := range r.Descriptors {
		if d := &r.Descriptors[i]; !d.OwnHits {
			d.Hits = uint64(max(hits, 1))
		}
	}
}

func (r *request) parseDescriptor(message []byte) {
	if len(r.Descriptors) == service.MaxBatch {
		r.err = errDescriptors
		return
	}
	r.Descriptors = append(r.Descriptors, service.Descriptor{})
	d, first, negative := &r.Descriptors[len(r.Descriptors)-1], len(r.entries), false
	var f field
	for r.next(&message, &f) {
		switch f.tag {
		case 1<<3 | delimited:
			if r.entries = append(r.entries, r.parseEntry(f.bytes)); len(r.entries)-first > descriptor.MaxDepth {
				r.err = errEntries
			}
		case 2<<3 | delimited:
			d.Overridden = true
			r.parseOverride(f.bytes, &d.Override)
		case 3<<3 | delimited:
			d.OwnHits, d.Hits = true, r.parseWrapper(f.bytes, d.Hits)
		case 4<<3 | varint:
			negative = f.number != 0
		}
	}
	// If entries grows, the earlier ones stay valid in its old array.
	if d.Entries = r.entries[first:]; negative {
		r.err = errNegative
	}
}

func (r *request) parseEntry(message []byte) (e descriptor.Entry) {
	var f field
	for r.next(&message, &f) {
		switch f.tag {
		case 1<<3 | delimited:
			e.Key = view.String(f.bytes)
		case 2<<3 | delimited:
			e.Value = view.String(f.bytes)
		}
	}
	return e
}

func (r *request) parseOverride(message []byte, rate *descriptor.Rate) {
	var f field
	for r.next(&message, &f) {
		switch f.tag {
		case 1<<3 | varint:
			rate.Count = uint32(f.number)
		case 2<<3 | varint:
			rate.Unit = descriptor.Unit(f.number)
		case 3<<3 | delimited:
			rate.Multiplier = uint32(r.parseWrapper(f.bytes, uint64(rate.Multiplier)))
		}
	}
}

// parseWrapper returns the number in a UInt32Value or UInt64Value, or else the one before it.
func (r *request) parseWrapper(message []byte, number uint64) uint64 {
	var f field
	for r.next(&message, &f) {
		if f.tag == 1<<3|varint {
			number = f.number
		}
	}
	return number
}
