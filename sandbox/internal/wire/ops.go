package wire

// The ops that a worker treats specially. Any other takes an array, and is named for its
// method of atp.
const (
	OpTool       = "tool"
	OpTimer      = "timer"
	OpEmbed      = "embedding.embed"
	OpEmbedQuery = "embedding.search"
)
