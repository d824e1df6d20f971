//! The API's routes for reservations.

use http::Method;
use muster_model::{
    ReservationId, ReservationSpec,
    api::{BookingQuery, ReservationView, ReservationsQuery},
};

use crate::{
    Client, Error,
    call::{Call, escape},
};

fn call(method: Method, id: &ReservationId) -> Call<'static> {
    Call::new(method, format!("/v1/reservations/{}", escape(&id.to_string())))
}

impl Client {
    /// Makes a reservation. A repeat with the same id and definition changes nothing.
    pub async fn reserve(
        &self,
        id: &ReservationId,
        spec: &ReservationSpec,
        query: BookingQuery,
    ) -> Result<ReservationView, Error> {
        self.fetch(call(Method::POST, id).query(&query).json(spec)).await
    }

    /// Replaces a reservation's definition. If that fails, the old one stays.
    pub async fn update_reservation(
        &self,
        id: &ReservationId,
        spec: &ReservationSpec,
        query: BookingQuery,
    ) -> Result<ReservationView, Error> {
        self.fetch(call(Method::PUT, id).query(&query).json(spec)).await
    }

    /// Deletes a reservation. Its jobs carry on as ordinary ones.
    pub async fn delete_reservation(&self, id: &ReservationId) -> Result<(), Error> {
        self.send(&call(Method::DELETE, id)).await.map(drop)
    }

    /// A reservation.
    pub async fn reservation(&self, id: &ReservationId) -> Result<ReservationView, Error> {
        self.fetch(call(Method::GET, id)).await
    }

    /// One page of reservations.
    pub async fn reservations(&self, query: &ReservationsQuery) -> Result<Vec<ReservationView>, Error> {
        self.fetch(Call::new(Method::GET, "/v1/reservations").query(query)).await
    }
}
