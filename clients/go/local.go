package naysayer

import (
	"runtime"
	"slices"
)

const (
	// How many keys are hashed before any is probed. An index into them fits a byte.
	chunkSize = 128
	// How many cache lines are asked for at once. They arrive while the next keys are hashed.
	prefetchSize = 16
)

// MayExist returns false only if the table has no row with this key. It never waits, and allocates
// nothing.
//
// The error wraps [ErrBadKey], and can be known only while the guard's file is mapped. With an
// error the answer is true, so a caller who ignores it goes on to ask the database.
func (g *Guard) MayExist(key ...Part) (bool, error) {
	f, leased, now := g.current()
	outcome := maybeWithoutLease
	if f != nil {
		hash, certain, err := f.hash(key)
		if err != nil {
			return true, err
		}
		if leased {
			outcome = maybeUnderLease
			if certain && !f.filter.Contains(hash) && g.stillHolds(f) {
				outcome = absent
			}
			runtime.KeepAlive(f)
		}
	}
	g.reporter.counters()[outcome].Add(1)
	if g.reporter.isDue(now) {
		if outcome != absent {
			key = nil
		}
		g.reporter.send(now, key)
	}
	return outcome != absent, nil
}

// MayExistMany appends to answers what [Guard.MayExist] says of each key, and returns the extended
// slice. It is several times as fast for each key, and allocates nothing if answers has room.
//
// If one key is bad, there is still an answer for every key, and all are true.
func (g *Guard) MayExistMany(answers []bool, keys *Keys) ([]bool, error) {
	start := len(answers)
	answers = slices.Grow(answers, keys.Len())[:start+keys.Len()]
	return answers, g.screen(keys, answers[start:], true)
}

// IsFresh reports whether the guard has a lease, without which every answer is "maybe".
func (g *Guard) IsFresh() bool {
	_, leased, _ := g.current()
	return leased
}

// screen sets an answer for each key. The exact calls do not count their "maybe" keys, because the
// server sees and counts those.
func (g *Guard) screen(keys *Keys, answers []bool, countMaybes bool) (err error) {
	f, leased, now := g.current()
	if f != nil {
		err = f.probe(keys, answers)
	}
	if !leased || err != nil || !g.stillHolds(f) {
		for i := range answers {
			answers[i] = true
		}
	}
	if err != nil {
		return err
	}
	maybes := 0
	for _, maybe := range answers {
		if maybe {
			maybes++
		}
	}
	counters := g.reporter.counters()
	counters[absent].Add(uint64(len(answers) - maybes))
	if countMaybes && leased {
		counters[maybeUnderLease].Add(uint64(maybes))
	} else if countMaybes {
		counters[maybeWithoutLease].Add(uint64(maybes))
	}
	if g.reporter.isDue(now) {
		g.reporter.send(now, anyDenied(keys, answers))
	}
	return nil
}

// probe gives the filter's own answers, whatever the state of the lease.
func (f *file) probe(keys *Keys, answers []bool) (err error) {
	var hashes [chunkSize]uint64
	for first := 0; first < len(answers); first += chunkSize {
		found := answers[first:min(first+chunkSize, len(answers))]
		uncertain := make([]uint8, 0, chunkSize)
		for start := 0; start < len(found); start += prefetchSize {
			some := hashes[start:min(start+prefetchSize, len(found))]
			if !f.hashByShortcut(keys, first+start, some) {
				for i := range some {
					var certain bool
					if some[i], certain, err = f.hash(keys.at(first + start + i)); err != nil {
						return keys.blame(first+start+i, err)
					} else if !certain {
						uncertain = append(uncertain, uint8(start+i))
					}
				}
			}
			f.filter.Prefetch(some)
		}
		f.filter.ContainsMany(hashes[:len(found)], found)
		for _, i := range uncertain {
			found[i] = true
		}
	}
	runtime.KeepAlive(f)
	return nil
}
