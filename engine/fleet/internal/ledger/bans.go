package ledger

import (
	_ "embed"
	"time"

	"github.com/weir/weir/engine/fleet/internal/link"
	"github.com/weir/weir/internal/banlog"
)

// BansKey is the first of the keys that hold the fleet's bans, which are all in one slot.
const BansKey = "weir:{bans}"

//go:embed bans.lua
var bansSource string

var (
	bansScript = link.NewScript(bansSource)
	bansKeys   = []string{BansKey, BansKey + ":log", BansKey + ":serials", BansKey + ":ends"}
)

const (
	banHeaderSize = 5 * wordSize
	banIDsSize    = len(banlog.TopicID{}) + len(banlog.KeyID{}) + len(banlog.Origin{})
	banSize       = banIDsSize + 4*wordSize
)

// ExchangeBans is a [banlog.Store], with a deadline, and with a time as in [Call.At].
func (r *Redis) ExchangeBans(deadline time.Time, at int64, after banlog.Cursor, posts []banlog.Entry) (banlog.Page, error) {
	packed := make([]byte, 0, banSize*len(posts))
	for _, e := range posts {
		packed = append(append(append(packed, e.Topic[:]...), e.Key[:]...), e.Origin[:]...)
		packed = pack(packed, int64(flag(e.Forced)), e.Age.Microseconds(), e.Left.Microseconds(), e.Covers.Microseconds())
	}
	header := pack(nil, at, after.Generation, after.Serial, banlog.PageSize, banlog.MaxEarned, banlog.MaxEntries)
	request := &link.Request{Script: bansScript, Keys: bansKeys, Args: [][]byte{header, packed}}
	if r.link.Run(deadline, request); request.Err != nil {
		return banlog.Page{}, request.Err
	}
	return decodeBans(request.Reply)
}

func decodeBans(reply string) (banlog.Page, error) {
	if len(reply) < banHeaderSize || (len(reply)-banHeaderSize)%banSize != 0 {
		return banlog.Page{}, errReplySize
	}
	now := word(reply, 0)
	page := banlog.Page{
		Next: banlog.Cursor{Generation: word(reply, 1), Serial: word(reply, 2)},
		Lost: word(reply, 3) == 1, Refused: int(word(reply, 4)),
	}
	for rest := reply[banHeaderSize:]; rest != ""; rest = rest[banSize:] {
		times := rest[banIDsSize:]
		e := banlog.Entry{
			Forced: word(times, 0) == 1,
			Age:    time.Duration(now-word(times, 1)) * time.Microsecond,
			Left:   time.Duration(word(times, 2)-now) * time.Microsecond,
			Covers: time.Duration(word(times, 3)-now) * time.Microsecond,
		}
		n := copy(e.Topic[:], rest)
		n += copy(e.Key[:], rest[n:])
		copy(e.Origin[:], rest[n:])
		page.Entries = append(page.Entries, e)
	}
	return page, nil
}
