"""Works out the emotion to speak with, from a clip, from eight weights or from a description in words."""
