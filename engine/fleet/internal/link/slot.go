package link

import "strings"

const numSlots = 16384

// hashTag returns the part of a key that decides its slot.
func hashTag(key string) string {
	if _, rest, ok := strings.Cut(key, "{"); ok {
		if tag, _, ok := strings.Cut(rest, "}"); ok && tag != "" {
			return tag
		}
	}
	return key
}

// slotOf is the Cluster's own function, CRC-16/XMODEM of the tag, which go-redis does not export.
func slotOf(key string) int {
	var crc uint16
	for _, b := range []byte(hashTag(key)) {
		x := crc>>8 ^ uint16(b)
		x ^= x >> 4
		crc = crc<<8 ^ x<<12 ^ x<<5 ^ x
	}
	return int(crc % numSlots)
}
