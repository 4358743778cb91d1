package naysayer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// The server's own default and limit for a sync.
const (
	defaultSyncTimeout = 5 * time.Second
	longestSync        = time.Hour
)

// Exists reports whether the table has a row with this key. It asks the server unless the filter
// rules the key out. With an error, the answer means nothing.
func (g *Guard) Exists(ctx context.Context, key ...Part) (bool, error) {
	answers, err := g.ExistsMany(ctx, oneKey(key))
	return err == nil && answers[0], err
}

// ExistsMany returns what [Guard.Exists] says of each key. If one key fails, the whole call does.
func (g *Guard) ExistsMany(ctx context.Context, keys *Keys) ([]bool, error) {
	return ask(ctx, g, keys, []any{"SMISMEMBER", g.name}, "", func(reply any) (exists, ok bool) {
		return reply == int64(1), reply == int64(0) || reply == int64(1)
	})
}

// Get returns the key's row as a JSON object, or nil if there is none. The key has to be unique.
func (g *Guard) Get(ctx context.Context, key ...Part) (json.RawMessage, error) {
	rows, err := g.GetMany(ctx, oneKey(key))
	if err != nil {
		return nil, err
	}
	return rows[0], nil
}

// GetMany returns what [Guard.Get] says of each key. If one key fails, the whole call does.
func (g *Guard) GetMany(ctx context.Context, keys *Keys) ([]json.RawMessage, error) {
	return ask(ctx, g, keys, []any{"MGET"}, g.name+":", func(reply any) (json.RawMessage, bool) {
		if row, ok := reply.(string); ok {
			return json.RawMessage(row), true
		}
		return nil, reply == nil
	})
}

// Wrote tells the server of a committed write to this key. Once it returns nil, every process that
// is attached to this server sees the write.
func (g *Guard) Wrote(ctx context.Context, key ...Part) error {
	return g.WroteMany(ctx, oneKey(key))
}

// WroteMany is [Guard.Wrote] for each key. If one key is bad, the others still count.
func (g *Guard) WroteMany(ctx context.Context, keys *Keys) error {
	// The server that answers may have a newer file than the one that is mapped here.
	defer g.checkNow()
	f, _, _ := g.current()
	var refusal error
	words := make([][]byte, 0, keys.Len())
	for i := range keys.Len() {
		key := keys.at(i)
		err := checkParts(key)
		if err == nil && f != nil {
			_, _, err = f.hash(key)
		}
		if err == nil {
			words = append(words, appendDelimited(nil, key))
		} else {
			refusal = keys.blame(i, err)
		}
	}
	for command := range commands([]any{"NAYSAYER.WROTE", g.name}, words) {
		if _, err := g.server.do(ctx, command); errors.Is(err, ErrBadKey) {
			refusal = err
		} else if err != nil {
			return err
		}
	}
	return refusal
}

// Sync returns nil once lookups see everything that was committed before the call. It waits until
// the context's deadline, or for 5 seconds if there is none.
func (g *Guard) Sync(ctx context.Context) error { return g.sync(ctx) }

// SyncAll is [Guard.Sync] for every relay under the same root, and for all their attached processes.
// It waits until each relay has caught up or has lost its lease.
func (g *Guard) SyncAll(ctx context.Context) error { return g.sync(ctx, "ALL") }

func (g *Guard) sync(ctx context.Context, scope ...any) error {
	defer g.checkNow()
	timeout := defaultSyncTimeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(max(time.Until(deadline), time.Millisecond), longestSync)
	}
	_, err := g.server.do(ctx, append([]any{"NAYSAYER.SYNC", g.name, timeout.Milliseconds()}, scope...))
	return err
}

// ask sends the server the keys that may exist. The others get the zero value.
func ask[T any](
	ctx context.Context, g *Guard, keys *Keys, head []any, prefix string, parse func(reply any) (T, bool),
) ([]T, error) {
	maybe := make([]bool, keys.Len())
	if err := g.screen(keys, maybe, false); err != nil {
		return nil, err
	}
	var words [][]byte
	var places []int
	for i := range maybe {
		if !maybe[i] {
			continue
		}
		if err := checkParts(keys.at(i)); err != nil {
			return nil, keys.blame(i, err)
		}
		words, places = append(words, appendDelimited([]byte(prefix), keys.at(i))), append(places, i)
	}
	answers := make([]T, keys.Len())
	for command := range commands(head, words) {
		reply, err := g.server.do(ctx, command)
		if err != nil {
			return nil, err
		}
		replies, _ := reply.([]any)
		ok := len(replies) == len(command)-len(head)
		for i := 0; ok && i < len(replies); i++ {
			answers[places[i]], ok = parse(replies[i])
		}
		if !ok {
			return nil, fmt.Errorf("naysayer: the reply to %s is not an answer for each key", head[0])
		}
		places = places[len(replies):]
	}
	return answers, nil
}
