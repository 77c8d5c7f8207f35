package budget

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
)

const mib = 1 << 20

func TestOneUserLeavesRoomForOthers(t *testing.T) {
	b := New(100 * mib)
	flood := b.Open("ann", Held)
	for flood.Reserve(mib) == nil {
	}
	if used, _ := b.Usage(); used != 80*mib {
		t.Errorf("one user got %d MiB, want 80", used/mib)
	}
	if err := b.Open("bob", Held).Reserve(16 * mib); err != nil {
		t.Errorf("a second user was refused: %v", err)
	}
	flood.Set(500 * mib)
	if !b.Fits("eve", 1000) || b.Fits("eve", mib) {
		t.Error("past the limit, a small request must get in and a large one must not")
	}
}

func TestWhatLastsLeavesRoomForWork(t *testing.T) {
	b := New(256 * mib)
	for _, user := range []string{"ann", "bob", "eve", "joe"} {
		for _, things := range []string{"connections", "sessions"} {
			_, err := b.Hold(user, things, mib)
			if err != nil {
				t.Errorf("%s may have no %s", user, things)
			}
			for err == nil {
				_, err = b.Hold(user, things, mib)
			}
		}
	}
	if used, _ := b.Usage(); !b.Fits("ann", 64*mib) || !b.Ample() {
		t.Errorf("%d MiB of idle things hold up work", used/mib)
	}
}

func TestCallersWithNoKeyGetASmallShare(t *testing.T) {
	b := New(160 * mib)
	if !b.Fits(Unauthenticated, 10*mib) || b.Fits(Unauthenticated, 11*mib) {
		t.Error("their share is not a sixteenth")
	}
}

func TestOneAccountOfEachKindMayOverdraw(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(10 * mib)
		first, second, scratch := b.Open("ann", Result), b.Open("ann", Result), b.Open("ann", Scratch)
		if err := errors.Join(first.Wait(t.Context(), 50*mib), first.Wait(t.Context(), mib), scratch.Wait(t.Context(), 50*mib)); err != nil {
			t.Fatal(err)
		}
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		if err := second.Wait(ended, mib); !errors.Is(err, context.Canceled) {
			t.Fatalf("a second overdraft gave %v", err)
		}
		granted := make(chan error, 1)
		go func() { granted <- second.Wait(t.Context(), mib) }()
		if synctest.Wait(); len(granted) > 0 {
			t.Fatal("it did not wait")
		}
		first.Close()
		scratch.Close()
		if used, _ := b.Usage(); <-granted != nil || used != copies*mib {
			t.Errorf("%d bytes are held, want %d", used, copies*mib)
		}
	})
}
