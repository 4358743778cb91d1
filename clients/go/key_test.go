//go:build linux && (amd64 || arm64 || loong64 || ppc64le || riscv64)

package naysayer

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	someUUID      = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
	someUUIDBytes = "\xa0\xee\xbc\x99\x9c\x0b\x4e\xf8\xbb\x6d\x6b\xb9\xbd\x38\x0a\x11"
)

func texts(spellings ...string) (parts []Part) {
	for _, spelling := range spellings {
		parts = append(parts, Text(spelling))
	}
	return parts
}

func day(year int, month time.Month, day int) Part {
	return Date(time.Date(year, month, day, 23, 0, 0, 0, time.FixedZone("", -5*3600)))
}

type userID uint32

var spellings = []struct {
	kind      columnType
	canonical string
	parts     []Part
}{
	{integerColumn, integers(7), append(texts("7", "007", "+7", " 7\n"), Int(7), Int(uint64(7)), Int(userID(7)))},
	{integerColumn, integers(-2), []Part{Int(int8(-2)), Text("-2")}},
	{integerColumn, integers(math.MinInt64), []Part{Int(math.MinInt64), Text("-9223372036854775808")}},
	{integerColumn, integers(1), []Part{Bool(true)}},
	{textColumn, "7", []Part{Int(7), Text("7"), Bytes([]byte("7"))}},
	{textColumn, "", []Part{Text(""), Bytes(nil)}},
	{textColumn, `a|b\`, texts(`a|b\`)},
	{textColumn, "2024-02-29", []Part{day(2024, 2, 29)}},
	{textColumn, strings.Repeat("x", longestKey), texts(strings.Repeat("x", longestKey))},
	{blobColumn, "\x00\xff", []Part{Bytes([]byte{0, 255})}},
	{caselessColumn, "Éa@[", texts("ÉA@[")},
	{caselessColumn, strings.Repeat("x", 300), texts(strings.Repeat("X", 300))},
	{caselessColumn, strings.Repeat("x", longestKey), texts(strings.Repeat("X", longestKey))},
	{paddedColumn, " a\t", texts(" a\t", " a\t   ", " a\t"+strings.Repeat(" ", 70_000))},
	{uuidColumn, someUUIDBytes, append(
		texts(someUUID, "{"+someUUID+"}", "URN:uuid:"+someUUID, "A0EEBC999C0B4EF8BB6D6BB9BD380A11"),
		UUID([16]byte([]byte(someUUIDBytes))))},
	{booleanColumn, "true", append(texts("t", "TRUE", " on ", "y"), Bool(true), Int(1))},
	{booleanColumn, "false", append(texts("f", "No", "0"), Bool(false))},
	{dateColumn, "2024-02-29", append(texts("2024-2-29", " 02024-02-29"), day(2024, 2, 29))},
	{dateColumn, "0001-02-29 BC", []Part{Text("0001-2-29 BC"), day(0, 2, 29)}},
	{dateColumn, "4714-11-24 BC", []Part{day(-4713, 11, 24)}},
	{dateColumn, "5874897-12-31", []Part{day(5874897, 12, 31)}},
	{dateColumn, "-infinity", texts("-Infinity")},
	{decimalColumn, "7", append(texts("+007", "7.", "7.000"), Int(7))},
	{decimalColumn, "0", texts("-0.0", ".0")},
	{decimalColumn, "-0.5", texts("-.50")},
	{decimalColumn, "NaN", texts("nan")},
	{decimalColumn, "18446744073709551615", []Part{Int(uint64(math.MaxUint64))}},
	{addressColumn, "10.0.0.1", []Part{Text("10.0.0.1/032"), Addr(netip.MustParseAddr("10.0.0.1"))}},
	{addressColumn, "10.0.0.1/0", []Part{Text("10.0.0.1/0"), Prefix(netip.MustParsePrefix("10.0.0.1/0"))}},
	{addressColumn, "2001:db8::1/64", []Part{Text("2001:0DB8:0:0:0:0:0:1/64"), Prefix(netip.MustParsePrefix("2001:db8::1/64"))}},
	{addressColumn, "::ffff:1.2.3.4", []Part{Text("::FFFF:102:304/128"), Addr(netip.MustParseAddr("::ffff:1.2.3.4"))}},
}

func TestEachSpellingFindsItsKeyWithoutAllocating(t *testing.T) {
	for _, test := range spellings {
		empty, full := attachTo(t, specOf(test.kind).bytes()), attachTo(t, specOf(test.kind).holding(test.canonical))
		for _, part := range test.parts {
			expect(t, empty, false, part)
			expect(t, full, true, part)
			if part.kind != textKind {
				expect(t, full, true, Text(part.String())) // what the server is sent
			}
			if n := testing.AllocsPerRun(10, func() { _, _ = full.MayExist(part) }); n > 0 {
				t.Errorf("%.40v: %v allocations", part, n)
			}
		}
	}
}

func TestPartsAreJoinedAsTheServerJoinsThem(t *testing.T) {
	g := attachTo(t, specOf(textColumn, integerColumn, caselessColumn).holding("\x02\x00Ab"+integers(-2)+"cd"))
	expect(t, g, true, Text("Ab"), Int(-2), Text("Cd"))
	expect(t, g, false, Text("ab"), Int(-2), Text("Cd"))

	g = attachTo(t, specOf(integerColumn, integerColumn).holding(integers(17, -42)))
	expect(t, g, true, Int(17), Int(-42))
	expect(t, g, true, Int(17), Text("-42"))
	expect(t, g, false, Int(-42), Int(17))

	// These lengths cross the end of each buffer.
	s := specOf(blobColumn, uuidColumn, booleanColumn, integerColumn)
	for _, around := range []int{256, 4096} {
		for length := around - 40; length <= around; length++ {
			blob := strings.Repeat("x", length)
			canonical := string(le.AppendUint16(nil, uint16(length))) + blob + someUUIDBytes + "\x04\x00true" + integers(1)
			expect(t, attachTo(t, s.holding(canonical)), true, Text(blob), Text(someUUID), Bool(true), Int(1))
		}
	}
}

func expectRefusal(t *testing.T, g *Guard, key ...Part) {
	t.Helper()
	if maybe, err := g.MayExist(key...); !maybe || !errors.Is(err, ErrBadKey) {
		t.Errorf("%.40v: got %v and %v", key, maybe, err)
	}
	if answers, err := g.MayExistMany(nil, keysOf(key)); !answers[0] || !errors.Is(err, ErrBadKey) {
		t.Errorf("%.40v in a batch: got %v and %v", key, answers, err)
	}
}

func TestABatchSaysWhichKeyIsBad(t *testing.T) {
	g := attachTo(t, specOf(integerColumn).holding(integers(1)))
	keys := intKeys(make([]int, chunkSize+prefetchSize+3)...)
	keys.Add(Text("x"))
	keys.Add(Int(1))
	_, err := g.MayExistMany(nil, keys)
	if !errors.Is(err, ErrBadKey) || !strings.HasSuffix(err.Error(), "(at index 147)") {
		t.Errorf("got %v", err)
	}
}

func TestABadKeyIsAnErrorAndNeverAbsent(t *testing.T) {
	for kind, parts := range map[columnType][]Part{
		integerColumn:  append(texts("", "1.5", "1_0", "0x1", "\v1", "9223372036854775808"), Int(uint64(1<<63)), day(2024, 1, 1)),
		textColumn:     {{}, UUID([16]byte{}), Text(strings.Repeat("x", longestKey+1)), Addr(netip.Addr{})},
		caselessColumn: texts("x\x00"),
		blobColumn:     {Int(1), Bool(true)},
		uuidColumn:     append(texts("a0ee", " "+someUUID, strings.Repeat("g", 32), someUUIDBytes), Int(1)),
		booleanColumn:  append(texts("", "o", "yeſ"), Int(2)),
		dateColumn: append(texts("01-02-03", "2023-02-29", "1900-02-29", "2024-13-01", "0000-01-01", "2024-01-01 10:00",
			"today", "4714-11-23 BC", "2024-+1-01", "2024-01-01-"), day(5874898, 1, 1)),
		decimalColumn: texts("", ".", "-", "1e3", "1.2.3", "--1", "-+1", "."+strings.Repeat("1", 16384)),
		addressColumn: append(texts("10.1/16", "10.0.0.1/33", "10.0.0.1/", "010.0.0.1", "::1/+1", "fe80::1%eth0"),
			Addr(netip.MustParseAddr("fe80::1%eth0")), Prefix(netip.Prefix{})),
	} {
		g := attachTo(t, specOf(kind).bytes())
		for _, part := range parts {
			expectRefusal(t, g, part)
		}
		expectRefusal(t, g)
		expectRefusal(t, g, Int(1), Int(1))
	}
	expectRefusal(t, attachTo(t, specOf(textColumn, integerColumn).bytes()), Text(strings.Repeat("x", longestKey-9)), Int(1))

	unleased := specOf(integerColumn).bytes()
	voidLease(unleased)
	expectRefusal(t, attachTo(t, unleased), Text("x"))

	answers, err := attachTo(t, specOf(integerColumn).bytes()).MayExistMany(nil, keysOf([]Part{Int(1)}, texts("x")))
	if !slices.Equal(answers, []bool{true, true}) || !strings.Contains(err.Error(), "column a is not a 64-bit integer") {
		t.Errorf("got %v and %v", answers, err)
	}
}

func TestFolds(t *testing.T) {
	table := make([]byte, 128)
	for i := range table {
		table[i] = byte(i)
	}
	table = bytes.ToLower(table)
	table['.'] = dropped
	s := specOf(textColumn, textColumn)
	s.columns[0] = testColumn{textColumn, 1, table}
	g := attachTo(t, s.holding("\x02\x00abÉ"))
	expect(t, g, true, Text("A.b"), Text("É"))
	expect(t, g, false, Text("A.b"), Text("é"))
	expect(t, g, true, Text("é"), Text(""))
	expect(t, g, false, Text(strings.Repeat(".", longestFoldedKey-2)), Text(""))
	expect(t, g, true, Text(strings.Repeat(".", longestFoldedKey-2)), Text("x"))

	s.columns[0] = testColumn{textColumn, 2, nil}
	g = attachTo(t, s.bytes())
	expect(t, g, true, Text("a"), Text("b"))
	expectRefusal(t, g, Text("a"))
}

func TestAddressesParseAsInNetip(t *testing.T) {
	pieces := []string{":", ":", ":", "::", "0", "1:", "1:2:", "aB:", "ffff:", "00001", "1.2.3.4", "0.", "256", ".", "+"}
	random, valid := rand.New(rand.NewPCG(1, 2)), 0
	for range 200_000 {
		text := ""
		for range random.IntN(9) {
			text += pieces[random.IntN(len(pieces))]
		}
		want, err := netip.ParseAddr(text)
		if got, ok := parseAddress(text); ok != (err == nil) || ok && got != want {
			t.Fatalf("%q: got %v and %v, want %v and %v", text, got, ok, want, err)
		} else if ok {
			valid++
		}
	}
	if valid < 1000 {
		t.Errorf("only %d were addresses", valid)
	}
}
