package ledger

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"time"

	"github.com/weir/weir/engine"
)

// An ID names a ticket, or a member of an open set. It cannot be guessed.
type ID [12]byte

// NewID returns a random ID.
func NewID() (id ID) {
	rand.Read(id[:])
	return id
}

// key returns the Redis key of the ticket with this ID, in the slot of its budget's key. The algorithm
// is part of it, so that an altered ticket cannot have another algorithm's script write the budget.
func (id ID) key(op *Op) string {
	return op.Key + ":" + base64.RawURLEncoding.EncodeToString(append(id[:], byte(op.algorithm())))
}

// A Ticket leads to the record of a reservation in Redis; see ticket.lua. Anyone can mend its
// checksum, so a script takes every figure of the budget from the record.
type Ticket struct {
	Algorithm engine.Algorithm
	Tag       Tag // of the limit
	key       string
	ID        ID
	due       int64 // when it was first due to expire, in Unix microseconds; negated if it is provisional
}

// TicketGrace is how long Redis keeps the record of a ticket that expired unsettled. ticket.lua knows the value.
const TicketGrace = time.Hour

// A Tag is enough of a Namespace to tell a node's limits apart, as a rule.
type Tag [3]byte

// Tag returns the namespace's tag.
func (n *Namespace) Tag() Tag { return Tag(n[:]) }

// NewTicket returns the ticket that op asked for under id. If op had no reply, the ticket is still
// good for cancelling the reservation that it may have made.
func NewTicket(op *Op, tag Tag, id ID, ttl time.Duration) *Ticket {
	return &Ticket{op.Params.algorithm, tag, op.Key, id, op.Reply.At + Microseconds(ttl)}
}

// NewProvisionalTicket returns a ticket whose record an [OpenFiled] will make later, and which expires
// at the given Unix microsecond.
func NewProvisionalTicket(key string, p *Params, tag Tag, id ID, expires int64) *Ticket {
	return &Ticket{p.algorithm, tag, key, id, -expires}
}

// Op returns the Op that does the verb to the ticket.
func (t *Ticket) Op(verb Verb, cost int64) Op {
	return Op{Key: t.key, Verb: verb, Cost: cost, More: &More{Ticket: t, Tracks: verb < Check}}
}

// A ticket's text is these in hexadecimal: its algorithm, tag, key's hash, id and due time, and a checksum.
const ticketSize = 1 + len(Tag{}) + hashSize + len(ID{}) + 8 + crc32.Size

// String returns the text that [ParseTicket] reads.
func (t *Ticket) String() string {
	b := append(append(make([]byte, 0, ticketSize), byte(t.Algorithm)), t.Tag[:]...)
	b, _ = base64.RawURLEncoding.AppendDecode(b, []byte(t.key[len(prefix):len(t.key)-1])) // Namespace.Key wrote it
	b = binary.BigEndian.AppendUint64(append(b, t.ID[:]...), uint64(t.due))
	return hex.EncodeToString(binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b)))
}

// ParseTicket returns nil unless the text is a ticket's.
func ParseTicket(text string) *Ticket {
	if len(text) != 2*ticketSize {
		return nil
	}
	b, err := hex.DecodeString(text)
	const body = ticketSize - crc32.Size
	if err != nil || crc32.ChecksumIEEE(b[:body]) != binary.BigEndian.Uint32(b[body:]) || scripts[engine.Algorithm(b[0])].Source == "" {
		return nil
	}
	hash := b[1+len(Tag{}):]
	id := hash[hashSize:]
	return &Ticket{
		Algorithm: engine.Algorithm(b[0]),
		Tag:       Tag(b[1:]),
		key:       prefix + base64.RawURLEncoding.EncodeToString(hash[:hashSize]) + "}",
		ID:        ID(id),
		due:       int64(binary.BigEndian.Uint64(id[len(ID{}):])),
	}
}
