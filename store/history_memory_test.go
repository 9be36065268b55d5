package store

import "testing"

func TestAHistoryLagsWellBeforeItsMemoryIsFull(t *testing.T) {
	w, err := CreateHistory(t.TempDir(), HistoryOptions{})
	check(t, err)
	defer func() { check(t, w.Close()) }()
	var rooms []*blockRoom
	for !w.Lags() && len(rooms) < w.memory.maxRooms {
		rooms = append(rooms, w.memory.takeRoom(false))
	}
	busy := encoderCount(w.opts) + 1 // one for each encoder, and one that is being filled
	if len(rooms) <= busy || len(rooms) > max(w.memory.maxRooms/2, busy+1) {
		t.Errorf("it lags with %d of %d rooms in use", len(rooms), w.memory.maxRooms)
	}
}
