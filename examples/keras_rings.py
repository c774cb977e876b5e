"""Tell a ring from the disc inside it with three Parabolic-Cone neurons in Keras."""

import os

os.environ.setdefault("KERAS_BACKEND", "jax")

import keras
from sklearn.datasets import make_circles

import hyperstrip as hs

keras.utils.set_random_seed(0)
x, y = make_circles(512, noise=0.05, factor=0.4, random_state=0)

model = keras.Sequential(
    [
        keras.Input((2,)),
        keras.layers.Dense(3, activation=hs.keras.parabolic_cone, bias_initializer="ones"),
        keras.layers.Dense(1, activation="sigmoid"),
    ]
)
model.compile(keras.optimizers.Adam(0.05), "binary_crossentropy", metrics=["accuracy"])
history = model.fit(x, y, epochs=30, validation_split=0.25, verbose=0).history
print(f"Validation accuracy: {history['val_accuracy'][-1]:.1%}")
assert history["val_accuracy"][-1] > 0.95
