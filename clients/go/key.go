package naysayer

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"time"
	"unsafe"
)

// ErrBadKey is wrapped by every error that says a key does not fit the guard's columns.
var ErrBadKey = errors.New("naysayer: bad key")

var (
	errNoParts     = fmt.Errorf("%w: it has no parts", ErrBadKey)
	errInvalidPart = fmt.Errorf("%w: a part is the zero Part, or an IP address that is invalid or has a zone", ErrBadKey)
	errTooLong     = fmt.Errorf("%w: it is longer than %d bytes", ErrBadKey, longestKey)
)

// A Part is the value of one key column, and a key is a Part for each column, in order. A value is
// converted to its column's type as a database converts a parameter, so Text("7") and Int(7) are
// the same key. Making a Part allocates nothing. The zero Part fits no column.
type Part struct {
	text      *byte  // with its length in low
	low, high uint64 // a number, a date, or 16 bytes in big-endian order
	kind      kind
}

// kind holds a Part's kind in its low byte, and an address's prefix length above that.
type kind uint16

const (
	invalidKind kind = iota
	intKind
	uintKind // above the greatest int64
	textKind
	uuidKind
	dateKind
	ipv4Kind
	ipv6Kind
)

// Integer is any of Go's integer types.
type Integer interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

// Int is an integer. A text, decimal or boolean column takes its digits.
func Int[T Integer](value T) Part {
	if value > 0 && int64(value) < 0 {
		return Part{kind: uintKind, low: uint64(value)}
	}
	return Part{kind: intKind, low: uint64(value)}
}

// Text is any text, with no escaping. A column of another type parses it, so this is also the way
// to give a decimal.
func Text[T ~string](value T) Part {
	return Part{kind: textKind, text: unsafe.StringData(string(value)), low: uint64(len(value))}
}

// Bytes is a blob, or text as [Text] takes it. The bytes are not copied, and must not change while
// the Part, or a [Keys] that holds it, is in use.
func Bytes(value []byte) Part {
	return Part{kind: textKind, text: unsafe.SliceData(value), low: uint64(len(value))}
}

// Bool is a boolean. Columns of other types take it as 1 or 0.
func Bool(value bool) Part {
	if value {
		return Int(1)
	}
	return Int(0)
}

// UUID is a value for a UUID column. For a UUID that is stored as text or as a blob, use [Text] or
// [Bytes].
func UUID[T ~[16]byte](value T) Part {
	return sixteenBytes(uuidKind, value)
}

// Date is the day on which t falls in its own location.
func Date(t time.Time) Part {
	year, month, day := t.Date()
	return Part{kind: dateKind, high: uint64(year), low: uint64(month)<<8 | uint64(day)}
}

// Addr is an IP address, which must have no zone. As in PostgreSQL, ::ffff:10.0.0.1 is not
// 10.0.0.1; [netip.Addr.Unmap] makes it so.
func Addr(address netip.Addr) Part {
	if address.Zone() != "" {
		return Part{}
	}
	return Prefix(netip.PrefixFrom(address, address.BitLen()))
}

// Prefix is an IP address with a prefix length. The bits past the prefix are part of the key.
func Prefix(prefix netip.Prefix) Part {
	if !prefix.IsValid() {
		return Part{}
	}
	family := ipv6Kind
	if prefix.Addr().Is4() {
		family = ipv4Kind
	}
	return sixteenBytes(family|kind(prefix.Bits())<<8, prefix.Addr().As16())
}

func sixteenBytes(k kind, value [16]byte) Part {
	return Part{kind: k, high: binary.BigEndian.Uint64(value[:]), low: binary.BigEndian.Uint64(value[8:])}
}

func (p Part) asSixteenBytes() (value [16]byte) {
	binary.BigEndian.PutUint64(value[:], p.high)
	binary.BigEndian.PutUint64(value[8:], p.low)
	return value
}

func (p Part) asText() string { return unsafe.String(p.text, p.low) }

// String returns the value as SQL prints it.
func (p Part) String() string { return string(p.appendTo(nil)) }

// longestValue has room for the spelling of any Part but text.
const longestValue = 64

func (p Part) appendTo(out []byte) []byte {
	switch p.kind & 0xff {
	case intKind:
		return strconv.AppendInt(out, int64(p.low), 10)
	case uintKind:
		return strconv.AppendUint(out, p.low, 10)
	case textKind:
		return append(out, p.asText()...)
	case uuidKind:
		value := p.asSixteenBytes()
		out = hex.AppendEncode(out, value[:4])
		for _, group := range [...][]byte{value[4:6], value[6:8], value[8:10], value[10:]} {
			out = hex.AppendEncode(append(out, '-'), group)
		}
		return out
	case dateKind:
		return appendDay(out, int64(p.high), int64(p.low>>8), int64(p.low&0xff))
	case ipv4Kind:
		return appendAddress(out, netip.AddrFrom16(p.asSixteenBytes()).Unmap(), int(p.kind>>8))
	case ipv6Kind:
		return appendAddress(out, netip.AddrFrom16(p.asSixteenBytes()), int(p.kind>>8))
	}
	return out
}

// appendDelimited writes a key as the server reads it: PART|PART, with \| and \\ for those two.
func appendDelimited(out []byte, key []Part) []byte {
	for i, part := range key {
		if i > 0 {
			out = append(out, '|')
		}
		if part.kind != textKind {
			out = part.appendTo(out)
			continue
		}
		for _, c := range []byte(part.asText()) {
			if c == '|' || c == '\\' {
				out = append(out, '\\')
			}
			out = append(out, c)
		}
	}
	return out
}

// checkParts refuses a key that could fit no columns at all.
func checkParts(key []Part) error {
	if len(key) == 0 {
		return errNoParts
	}
	for _, part := range key {
		if part.kind == invalidKind {
			return errInvalidPart
		}
	}
	return nil
}

// Keys is a list of keys, for the calls that take many. The zero value is empty. One that is
// reused after [Keys.Reset] allocates nothing. Calls may share a Keys while nothing changes it.
type Keys struct {
	parts []Part
	ends  []int // where each key ends in parts
}

// Add appends a key.
func (k *Keys) Add(key ...Part) {
	parts := k.parts
	//lint:ignore S1011 For so few parts, a loop is faster than a call to copy them.
	for _, part := range key {
		parts = append(parts, part)
	}
	k.parts, k.ends = parts, append(k.ends, len(parts))
}

// Len returns the number of keys.
func (k *Keys) Len() int { return len(k.ends) }

// Reset empties the list and keeps its memory.
func (k *Keys) Reset() { k.parts, k.ends = k.parts[:0], k.ends[:0] }

func (k *Keys) start(index int) int {
	if index == 0 {
		return 0
	}
	return k.ends[index-1]
}

func (k *Keys) at(index int) []Part { return k.parts[k.start(index):k.ends[index]] }

// blame adds a bad key's place to its error, if there are others.
func (k *Keys) blame(index int, err error) error {
	if k.Len() == 1 {
		return err
	}
	return fmt.Errorf("%w (at index %d)", err, index)
}

func oneKey(key []Part) *Keys { return &Keys{parts: key, ends: []int{len(key)}} }
