// go-redis at its default settings. scripts/suites/clients starts the server.
package client

import (
	"context"
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

var ctx = context.Background()

func connect(t *testing.T) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:" + os.Getenv("PORT")})
	t.Cleanup(func() { client.Close() })
	return client
}

func expect[T any](t *testing.T, command interface{ Result() (T, error) }, want T) {
	t.Helper()
	if got, err := command.Result(); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v and %v, want %v", got, err, want)
	}
}

func TestLookups(t *testing.T) {
	client := connect(t)
	expect(t, client.Exists(ctx, "users:1", "users:0"), 1)
	expect(t, client.MGet(ctx, "users:0", "users:7"), []any{nil, `{"id":7,"name":"user 7"}`})
	expect(t, client.SMIsMember(ctx, "blocks", "alice|bob", "bob|alice"), []bool{true, false})
	expect(t, client.BFExists(ctx, "users", 1), true)
	expect(t, client.BFMExists(ctx, "users", 0, 1), []bool{false, true})
	if info, err := client.BFInfo(ctx, "users").Result(); err != nil || info.Capacity < 1000 {
		t.Errorf("BF.INFO gave %v and %v", info, err)
	}
	if commands, err := client.Command(ctx).Result(); err != nil || commands["mget"].Arity != -2 {
		t.Errorf("COMMAND gave %v and %v", commands, err)
	}
}

func TestAbsenceIsNotAnError(t *testing.T) {
	client := connect(t)
	if err := client.Get(ctx, "users:0").Err(); !errors.Is(err, redis.Nil) {
		t.Errorf("an absent key gave %v", err)
	}
	if err := client.Get(ctx, "users:x").Err(); err == nil || !strings.HasPrefix(err.Error(), "BADKEY") {
		t.Errorf("a bad key gave %v", err)
	}
}

func TestPipelines(t *testing.T) {
	client := connect(t)
	for _, pipeline := range []redis.Pipeliner{client.Pipeline(), client.TxPipeline()} {
		present, absent := pipeline.Exists(ctx, "users:1"), pipeline.SIsMember(ctx, "users", 0)
		if _, err := pipeline.Exec(ctx); err != nil {
			t.Fatal(err)
		}
		expect(t, present, 1)
		expect(t, absent, false)
	}
}
